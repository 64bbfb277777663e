#include "image/deep_image.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/random.h"

namespace vit {

std::vector<float> DeepImage::some_values(int64_t count) const {
  Random random(0);
  std::vector<float> values;
  for (int64_t i = 0; i < count; ++i) {
    const float value = samples[random.below(width * height) * channels() + i % colours];
    if (std::isfinite(value)) values.push_back(value);
  }
  return values;
}

ValueRange DeepImage::extremes() const {
  ValueRange range{std::numeric_limits<double>::infinity(), -std::numeric_limits<double>::infinity()};
  for (int64_t pixel = 0; pixel < width * height; ++pixel) {
    for (int64_t c = 0; c < colours; ++c) {
      const double value = samples[pixel * channels() + c];
      if (std::isfinite(value)) range = {std::min(range.low, value), std::max(range.high, value)};
    }
  }
  return range;
}

Image to_levels(const DeepImage& image, std::optional<ValueRange> range) {
  const ValueRange whole{0, image.full_scale > 0 ? image.full_scale : 1};
  if (!range) range = image.full_scale > 0 ? whole : image.extremes();
  const auto level = [](double value, ValueRange within) {
    const double scaled = (value - within.low) * 255 / (within.high - within.low);
    return static_cast<uint8_t>(scaled > 0 ? std::floor(std::min(scaled, 255.0) + 0.5) : 0);  // NaN is black.
  };
  Image result = Image::make(image.width, image.height, image.has_alpha ? 4 : 3);
  for (int64_t pixel = 0; pixel < image.width * image.height; ++pixel) {
    const float* from = &image.samples[pixel * image.channels()];
    uint8_t* to = result.at(pixel, 0);
    for (int64_t c = 0; c < 3; ++c) to[c] = c < image.colours ? level(from[c], *range) : to[0];
    if (image.has_alpha) to[3] = level(from[image.colours], whole);
  }
  return result;
}

}  // namespace vit
