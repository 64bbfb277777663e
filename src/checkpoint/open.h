#pragma once

#include "checkpoint/checkpoint.h"
#include "vit/options.h"

namespace vit {

/// The file that MODEL means: a checkpoint, a run's final.pt, or the weights in a model folder or on the hub. Nothing,
/// or a bare name that is not in the working folder, means runs/latest.
fs::path locate_model(const std::string& model, const ProgressCallback& on_progress);

/// Opens what locate_model found. `user` supplies what a bare weights file does not say.
Checkpoint open_model(const fs::path& file, const Config& user);

}  // namespace vit
