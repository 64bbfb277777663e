#pragma once

#include "config/settings.h"
#include "image/image.h"

namespace vit {

/// `box` of `image` at a new size, exactly as Pillow crops and resizes. It may share the pixels.
Image resize(const Image& image, const Box& box, int64_t width, int64_t height, Interpolation interpolation);

/// `image` without the fractions of its last column and row that lie beyond `width` and `height`.
Image trimmed(const Image& image, double width, double height);

}  // namespace vit
