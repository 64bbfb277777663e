#pragma once

#include "data/dataset.h"

namespace vit {

/// Settles `image_size: auto` and `resize: auto` from the shapes of a sample of the images.
/// `largest_side` is the size that the model would have if the images were large.
void choose_geometry(const std::vector<Sample>& samples, int64_t largest_side, Settings& settings);

}  // namespace vit
