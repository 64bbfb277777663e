#pragma once

#include <string_view>

#include "config/settings.h"
#include "image/image.h"

namespace vit {

constexpr int64_t kMaxPixels = int64_t{1} << 28;

/// The RGB picture that a viewer would show: upright and whole, unless `reading` says otherwise on white.
/// Throws Error with the cause if it cannot be had.
/// With `wanted_side`, a JPEG may come at 1/2, 1/4 or 1/8 scale, as long as both sides stay twice that long.
Image decode_image(std::string_view bytes, int64_t wanted_side = 0, const PixelReading& reading = {});

}  // namespace vit
