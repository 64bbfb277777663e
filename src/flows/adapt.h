#pragma once

#include "flows/problem.h"
#include "flows/run_writer.h"

namespace vit {

/// Adapts a pretrained model: a frozen pass at the size that the images need, a head, and where there is time and room
/// to gain, a fine-tune. Each stage is kept only if held-out training images speak for it.
TrainResult adapt(const Problem& problem, const InputPlan& input, RunWriter& writer, const std::string& command);

}  // namespace vit
