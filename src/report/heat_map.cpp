#include "report/heat_map.h"

#include <algorithm>
#include <cmath>

#include "image/encode.h"
#include "image/resize.h"

namespace vit {
namespace {

constexpr int64_t kSmallestSide = 320;
constexpr int64_t kSmoothSide = 256;

/// The heat at a size where the patches' edges no longer show.
Image smooth_heat(const Evidence& evidence) {
  const Image coarse = Image::make(evidence.columns, evidence.rows, 1);
  std::ranges::transform(evidence.heat, coarse.pixels.get(), [](float heat) { return std::lround(255 * heat); });
  return resize(coarse, {0, 0, coarse.width, coarse.height}, kSmoothSide, kSmoothSide, Interpolation::bicubic);
}

}  // namespace

std::string heat_map_jpeg(const Evidence& evidence) {
  const Image& source = evidence.picture;
  const int64_t zoom = std::max<int64_t>(1, kSmallestSide / std::max(source.width, source.height));
  const Image picture = resize(source, {0, 0, source.width, source.height}, source.width * zoom, source.height * zoom,
                               Interpolation::bicubic)
                            .clone();
  const Image heat = smooth_heat(evidence);
  const auto place = [](int64_t pixel, int64_t length, double share) {
    const double from_centre = (static_cast<double>(pixel) + 0.5) / static_cast<double>(length) - 0.5;
    return static_cast<int64_t>(std::floor((from_centre / share + 0.5) * kSmoothSide));
  };
  for (int64_t y = 0; y < picture.height; ++y) {
    for (int64_t x = 0; x < picture.width; ++x) {
      const int64_t across = place(x, picture.width, evidence.view.across);
      const int64_t down = place(y, picture.height, evidence.view.down);
      const bool seen = std::min(across, down) >= 0 && std::max(across, down) < kSmoothSide;
      const double level = seen ? *heat.at(across, down) / 255.0 : 0;
      const double light = seen ? 0.55 + 0.45 * level : 0.15;
      const std::array glow{255.0, 255 * level * level, 0.0};  // From red to yellow.
      for (int64_t c = 0; c < 3; ++c) {
        uint8_t& value = picture.at(x, y)[c];
        value = static_cast<uint8_t>(std::lerp(value * light, glow.at(c), 0.65 * level));
      }
    }
  }
  return encode_jpeg(picture, 90);
}

}  // namespace vit
