#include "image/image.h"

#include <algorithm>
#include <cstring>

namespace vit {

Image Image::make(int64_t width, int64_t height, int64_t channels) {
  auto* memory = static_cast<uint8_t*>(::operator new(static_cast<size_t>(width * height * channels)));
  return {width, height, channels, {memory, [](uint8_t* block) { ::operator delete(block); }}};
}

Image Image::clone() const {
  Image copy = make(width, height, channels);
  std::ranges::copy(bytes(), copy.pixels.get());
  return copy;
}

void paste(const Image& source, const Box& from, const Image& target, int64_t x, int64_t y) {
  for (int64_t row = 0; row < from.height; ++row) {
    std::memcpy(target.at(x, y + row), source.at(from.x, from.y + row), from.width * source.channels);
  }
}

Image to_grey(const Image& rgb) {
  Image grey = Image::make(rgb.width, rgb.height, 1);
  grey.full_width = rgb.full_width;
  grey.full_height = rgb.full_height;
  const uint8_t* from = rgb.pixels.get();
  for (uint8_t& value : grey.bytes()) {
    value = luma(from);
    from += 3;
  }
  return grey;
}

Image orient(const Image& image, int orientation) {
  if (orientation < 2 || orientation > 8) return image;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool transposed = orientation >= 5;
  const int64_t channels = image.channels;
  int64_t across = from_right ? -channels : channels;
  int64_t down = (from_bottom ? -channels : channels) * image.width;
  if (transposed) std::swap(across, down);

  Image result =
      transposed ? Image::make(image.height, image.width, channels) : Image::make(image.width, image.height, channels);
  result.full_width = transposed ? image.full_height : image.full_width;
  result.full_height = transposed ? image.full_width : image.full_height;
  const uint8_t* corner = image.at(from_right ? image.width - 1 : 0, from_bottom ? image.height - 1 : 0);
  const int64_t width = result.width;
  for (int64_t y = 0; y < result.height; ++y) {
    const uint8_t* from = corner + y * down;
    uint8_t* to = result.at(0, y);
    for (int64_t x = 0; x < width; ++x) {
      if (channels == 3) {
        std::memcpy(to + x * 3, from + x * across, 3);
      } else {
        to[x] = from[x * across];
      }
    }
  }
  return result;
}

}  // namespace vit
