#pragma once

#include <span>

#include "dataset/sample.h"
#include "ops/tensors.h"
#include "weights/familiarity.h"

namespace vit {

/// From the features [samples, width] of training images; nothing with fewer than two. A fine-tune draws those
/// together, so it also gives the features of images that it has not seen.
std::optional<Familiarity> fit_familiarity(const Tensor& features, std::span<const Sample> samples,
                                           const Tensor& unseen_features = {});

}  // namespace vit
