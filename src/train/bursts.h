#pragma once

#include <span>

#include "dataset/sample.h"
#include "ops/tensors.h"
#include "train/ranks.h"

namespace vit {

/// Sets each sample's `burst` from its features [samples, width]. People take several photos of one thing in one place.
/// A held-out photo whose neighbours were trained on says little about photos from anywhere else, so a burst is held
/// out whole.
void mark_bursts(const Tensor& features, std::span<Sample> samples, const Ranks& ranks);

}  // namespace vit
