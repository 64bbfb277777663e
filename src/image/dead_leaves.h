#pragma once

#include "image/image.h"

namespace vit {

/// A fixed RGB picture of overlapping shaded discs of all sizes. Its edges, flat areas and spectrum are close to a
/// photo's, so it can stand in for one where there is none.
Image dead_leaves(int64_t side);

}  // namespace vit
