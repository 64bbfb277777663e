#pragma once

#include "model/architecture.h"
#include "weights/array.h"

namespace vit {

/// Random weights in the manner of the settings' `init`. Each tensor has a stream of its own, keyed by seed and name.
Arrays initial_weights(const Architecture& model, int64_t seed);

}  // namespace vit
