#pragma once

#include "weights/array.h"

namespace vit {

/// Where the training images' features lie, as one Gaussian: it holds no image's own. With f a picture's features at
/// unit length, the length of `whitening * f + offset` is its Mahalanobis distance, over the most that counts as
/// familiar.
struct Familiarity {
  Array whitening;  ///< [features, features]
  Array offset;     ///< [features]
};

}  // namespace vit
