#pragma once

#include <span>

#include "dataset/sample.h"
#include "ops/tensors.h"
#include "train/ranks.h"

// People take several photos of one thing in one place. A held-out photo whose neighbours were trained on says little
// about photos from anywhere else, so a burst is held out whole. Both of these add to the bursts
// that the samples have, and set each one's `burst`.

namespace vit {

/// Finds frames of a clip, and exposures of one view, from the samples' perceptual hashes.
void mark_bursts_by_pixels(std::span<Sample> samples, const Ranks& ranks);

/// Finds other views of the same scene too, from a backbone's features [samples, width].
void mark_bursts(const Tensor& features, std::span<Sample> samples, const Ranks& ranks);

}  // namespace vit
