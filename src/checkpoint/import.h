#pragma once

#include "checkpoint/checkpoint.h"

namespace vit {

/// A model from another library's weights. `folder`, if not empty, holds its config.json. What neither that nor the
/// tensors say comes from `user`.
Checkpoint import_model(StateDict weights, const fs::path& folder, const Config& user);

/// Resizes the positions to the image size of `settings`, as the model's own library would.
void fit_positions(StateDict& weights, const ModelSettings& settings);

}  // namespace vit
