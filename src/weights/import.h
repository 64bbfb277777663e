#pragma once

#include "base/log.h"
#include "weights/checkpoint.h"

namespace vit {

/// A model from another library's weights. `folder`, if not empty, holds its config.json. What neither that nor the
/// tensors say comes from `user`.
Checkpoint import_model(const TensorFile& file, const fs::path& folder, const Config& user, const Log& log);

/// The weights alone, as that model has them.
Arrays import_weights(const Arrays& tensors, SizeOrAuto trained_size);

/// Sets the settings that tensors with timm's names show.
void read_shapes(const Arrays& weights, Config& config);

}  // namespace vit
