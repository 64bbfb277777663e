#pragma once

#include <string_view>

#include "data/image.h"

namespace vit {

constexpr int64_t kMaxPixels = int64_t{1} << 28;
constexpr size_t kSignatureBytes = 32;

/// Whether a file that starts with these bytes is a picture in a known format.
bool has_image_signature(std::string_view start);
bool has_image_extension(std::string_view path);

/// The RGB picture that a viewer would show: upright, on white, whole. Throws Error with the cause otherwise.
/// With `wanted_side`, a JPEG may come at 1/2, 1/4 or 1/8 scale, as long as both sides stay twice that long.
Image decode_image(std::string_view bytes, int64_t wanted_side = 0);

}  // namespace vit
