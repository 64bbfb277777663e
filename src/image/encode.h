#pragma once

#include <string>

#include "image/image.h"

namespace vit {

std::string encode_jpeg(const Image& image, int quality = 85);

/// The picture at its own proportions, with no side longer than `side`.
Image shrunk_to(const Image& image, int64_t side);

}  // namespace vit
