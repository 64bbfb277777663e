#pragma once

#include "predict/predictor.h"
#include "report/heat_map.h"

namespace vit {

/// Where in `picture` the model finds output `index`. It always runs on the CPU.
Evidence find_evidence(const Predictor& predictor, const Image& picture, int64_t index);

}  // namespace vit
