#pragma once

#include "flows/training_data.h"
#include "weights/checkpoint.h"

// What a checkpoint remembers of its run's images, so that the run goes on only with the same ones.

namespace vit {

void remember_data(const TrainingData& data, Checkpoint& checkpoint);

/// Splits and thins `data` as the saved run had it. Throws UsageError, with what changed, if the images are others.
void restore_data(const Checkpoint& saved, const DataSettings& settings, TrainingData& data, const fs::path& run);

/// Throws likewise unless `settings` name the data that the finished run was trained on, or name its old place and
/// nothing is there any more.
void require_data_of(const Checkpoint& final_model, const DataSettings& settings, const fs::path& run);

}  // namespace vit
