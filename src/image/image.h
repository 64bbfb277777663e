#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace vit {

/// 8-bit pixels, row by row with the channels interleaved. Copies share the pixels.
struct Image {
  int64_t width = 0;
  int64_t height = 0;
  int64_t channels = 0;
  std::shared_ptr<uint8_t> pixels;
  /// The size in the file, whose proportions a JPEG at reduced scale can only round. 0 unless it is such a one.
  int64_t full_width = 0;
  int64_t full_height = 0;

  /// The pixels are not initialised.
  static Image make(int64_t width, int64_t height, int64_t channels);

  int64_t size() const { return width * height * channels; }
  std::span<uint8_t> bytes() const { return {pixels.get(), static_cast<size_t>(size())}; }
  uint8_t* at(int64_t x, int64_t y) const { return pixels.get() + (y * width + x) * channels; }
  Image clone() const;
};

struct Box {
  int64_t x = 0;
  int64_t y = 0;
  int64_t width = 0;
  int64_t height = 0;
};

/// Copies `from` of `source` to (x, y) of `target`.
void paste(const Image& source, const Box& from, const Image& target, int64_t x, int64_t y);

/// ITU-R 601 luma, rounded as Pillow rounds it.
inline uint8_t luma(const uint8_t* rgb) {
  return static_cast<uint8_t>((rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16);
}

Image to_grey(const Image& rgb);

/// Applies an EXIF orientation, 1 to 8; 2 is a horizontal flip. Other values change nothing.
Image orient(const Image& image, int orientation);

}  // namespace vit
