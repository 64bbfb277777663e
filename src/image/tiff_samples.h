#pragma once

#include <tiffio.h>

#include "image/deep_image.h"

namespace vit::codecs {

/// The bands of a scientific TIFF, which libtiff's own rendering would cut down or misread. Nothing for an ordinary
/// picture. `chosen` counts from 1, and may be empty.
std::optional<DeepImage> read_tiff_samples(TIFF* tiff, int64_t width, int64_t height,
                                           const std::vector<int64_t>& chosen);

}  // namespace vit::codecs
