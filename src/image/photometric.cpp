#include "image/photometric.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

namespace vit {
namespace {

/// Mixes in fixed point, which compilers turn into vector code.
class Mixer {
 public:
  explicit Mixer(float share) : weight_(static_cast<int>(std::lround(share * 1024))) {}
  uint8_t operator()(int value, int base) const {
    return static_cast<uint8_t>(std::clamp(base + (((value - base) * weight_ + 512) >> 10), 0, 255));
  }

 private:
  int weight_;
};

using Table = std::array<uint8_t, 256>;
using Histogram = std::array<int64_t, 256>;

/// Maps each channel through the table that `table_of` makes from its histogram.
template <class TableOf>
void map_channels(const Image& image, const TableOf& table_of) {
  const auto bytes = image.bytes();
  const auto step = static_cast<size_t>(image.channels);
  for (size_t channel = 0; channel < step; ++channel) {
    Histogram histogram{};
    for (size_t i = channel; i < bytes.size(); i += step) ++histogram[bytes[i]];
    int lowest = 0;
    int highest = 255;
    while (histogram[lowest] == 0) ++lowest;
    while (histogram[highest] == 0) --highest;
    Table table{};
    std::ranges::iota(table, 0);
    if (lowest < highest) table_of(histogram, lowest, highest, table);
    for (size_t i = channel; i < bytes.size(); i += step) bytes[i] = table[bytes[i]];
  }
}

}  // namespace

void adjust_brightness(const Image& image, float factor) {
  const Mixer mixed(factor);
  for (uint8_t& value : image.bytes()) value = mixed(value, 0);
}

void adjust_contrast(const Image& image, float factor) {
  const Image grey = image.channels == 3 ? to_grey(image) : image;
  const int64_t sum = std::accumulate(grey.bytes().begin(), grey.bytes().end(), int64_t{0});
  const auto mean = static_cast<int>((sum + grey.size() / 2) / grey.size());
  const Mixer mixed(factor);
  for (uint8_t& value : image.bytes()) value = mixed(value, mean);
}

void adjust_saturation(const Image& image, float factor) {
  if (image.channels != 3) return;
  const Image grey = Image::make(image.width, image.height, 3);
  const uint8_t* from = image.pixels.get();
  const auto to = grey.bytes();
  for (size_t i = 0; i < to.size(); i += 3) to[i] = to[i + 1] = to[i + 2] = luma(from + i);
  blend(image, grey, factor);
}

void adjust_sharpness(const Image& image, float factor) {
  const Image source = image.clone();
  const int64_t step = image.channels;
  const int64_t line = image.width * step;
  const Mixer mixed(factor);
  for (int64_t y = 1; y + 1 < image.height; ++y) {
    const uint8_t* middle = source.at(0, y);
    const uint8_t* above = middle - line;
    const uint8_t* below = middle + line;
    uint8_t* out = image.at(0, y);
    for (int64_t i = step; i < line - step; ++i) {
      const int ring = above[i - step] + above[i] + above[i + step] + middle[i - step] + middle[i + step] +
                       below[i - step] + below[i] + below[i + step];
      out[i] = mixed(middle[i], (ring + 5 * middle[i] + 6) / 13);
    }
  }
}

void posterize(const Image& image, int bits) {
  const auto mask = static_cast<uint8_t>(0xff00 >> bits);
  for (uint8_t& value : image.bytes()) value &= mask;
}

void solarize(const Image& image, int threshold) {
  for (uint8_t& value : image.bytes())
    value = static_cast<uint8_t>(std::cmp_greater_equal(value, threshold) ? 255 - value : value);
}

void autocontrast(const Image& image) {
  map_channels(image, [](const Histogram&, int lowest, int highest, Table& table) {
    for (int v = lowest; v <= highest; ++v) table[v] = static_cast<uint8_t>((v - lowest) * 255 / (highest - lowest));
  });
}

void equalize(const Image& image) {
  map_channels(image, [&](const Histogram& histogram, int /*lowest*/, int highest, Table& table) {
    const int64_t step = (image.width * image.height - histogram[highest]) / 255;
    int64_t below = step / 2;
    for (size_t v = 0; step > 0 && v < table.size(); below += histogram[v++]) {
      table[v] = static_cast<uint8_t>(std::min<int64_t>(255, below / step));
    }
  });
}

void blend(const Image& image, const Image& other, float share) {
  const Mixer mixed(share);
  const auto bytes = image.bytes();
  std::ranges::transform(bytes, other.bytes(), bytes.begin(), mixed);
}

}  // namespace vit
