#pragma once

#include "base/context.h"
#include "base/files.h"

namespace vit {

/// The file that MODEL means: a checkpoint, a run's final.pt, or the weights in a model folder or on the hub. Nothing,
/// or a bare name that is not in the working folder, means runs/latest.
fs::path locate_model(const std::string& model, const Context& context);

}  // namespace vit
