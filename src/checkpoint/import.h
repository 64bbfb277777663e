#pragma once

#include "checkpoint/checkpoint.h"

namespace vit {

/// A model from another library's weights. `folder`, if not empty, holds its config.json. What neither that nor the
/// tensors say comes from `user`.
Checkpoint import_model(TensorFile file, const fs::path& folder, const Config& user);

/// The side of the grid of patches that the weights have positions for.
int64_t grid_of_positions(const StateDict& weights, const ModelSettings& settings);

/// Resizes the positions to the image size of `settings`, as the model's own library would.
void fit_positions(StateDict& weights, const ModelSettings& settings);

}  // namespace vit
