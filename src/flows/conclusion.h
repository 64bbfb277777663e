#pragma once

#include "flows/training.h"
#include "vit/results.h"

namespace vit {

/// Scores the model, and writes the last report and final.pt. The model is saved even if the rest fails.
TrainResult conclude(const Run& run, const Model& model, const ImageLoader& images, Outcome outcome);

/// As much of that result as final.pt holds.
TrainResult result_of_finished_run(const Checkpoint& final_model, const fs::path& run);

}  // namespace vit
