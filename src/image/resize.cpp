// Pillow's arithmetic, to the last bit: across and then down, in fixed point, rounding to bytes after each pass.

#include "image/resize.h"

#include <algorithm>
#include <cmath>

#include "image/filter.h"
#include "image/resample.h"

namespace vit {
namespace {

/// `span` of the source's `length` samples become `count`.
Taps taps_for(int64_t length, double span, int64_t count, Interpolation interpolation) {
  const double scale = span / static_cast<double>(count);
  Taps taps{widest_window(scale, interpolation), std::vector<int32_t>(count), std::vector<int32_t>(count)};
  taps.weights.resize(count * taps.most);
  Window window;
  for (int64_t i = 0; i < count; ++i) {
    place_window(i, scale, length, interpolation, window);
    taps.first[i] = static_cast<int32_t>(window.first);
    taps.count[i] = static_cast<int32_t>(window.weights.size());
    std::ranges::transform(window.weights, &taps.weights[i * taps.most], [](double weight) {
      return static_cast<int32_t>(weight * (1 << kWeightBits) + std::copysign(0.5, weight));
    });
  }
  return taps;
}

Lines rows_of(const Image& image, int64_t x = 0, int64_t y = 0) {
  return {image.at(x, y), image.width * image.channels};
}

/// A strip of rows is turned on its side, so that a pixel of all those rows is one line, and is mixed as rows are.
Image resized_across(const Image& image, const Box& box, const Taps& taps) {
  const int64_t width = std::ssize(taps.first);
  const int64_t channels = image.channels;
  const int64_t strip = std::min(box.height, kTransposeSide);
  Image result = Image::make(width, box.height, channels);
  const Image source = Image::make(strip, box.width, channels);
  const Image mixed = Image::make(strip, width, channels);
  for (int64_t top = 0; top < box.height; top += strip) {
    const int64_t y = std::min(top, box.height - strip);  // The last strip overlaps the one before it.
    transpose_lines(rows_of(image, box.x, box.y + y), strip, box.width * channels, {source.pixels.get(), strip});
    mix_lines(rows_of(source), taps, strip * channels, rows_of(mixed));
    transpose_lines({mixed.pixels.get(), strip}, width * channels, strip, rows_of(result, 0, y));
  }
  return result;
}

Image resized_down(const Image& image, const Box& box, const Taps& taps) {
  Image result = Image::make(box.width, std::ssize(taps.first), image.channels);
  mix_lines(rows_of(image, box.x, box.y), taps, box.width * image.channels, rows_of(result));
  return result;
}

Image cropped(const Image& image, const Box& box) {
  if (box.width == image.width && box.height == image.height) return image;
  Image result = Image::make(box.width, box.height, image.channels);
  paste(image, box, result, 0, 0);
  return result;
}

/// The result covers `span_across` by `span_down` pixels from the box's top left corner.
Image resampled(Image image, Box box, double span_across, double span_down, int64_t width, int64_t height,
                Interpolation interpolation) {
  if (width != box.width) {
    image = resized_across(image, box, taps_for(box.width, span_across, width, interpolation));
    box = {0, 0, width, box.height};
  }
  if (height == box.height) return cropped(image, box);
  return resized_down(image, box, taps_for(box.height, span_down, height, interpolation));
}

}  // namespace

Image resize(const Image& image, const Box& box, int64_t width, int64_t height, Interpolation interpolation) {
  return resampled(image, box, static_cast<double>(box.width), static_cast<double>(box.height), width, height,
                   interpolation);
}

Image trimmed(const Image& image, double width, double height) {
  return resampled(image, {0, 0, image.width, image.height}, width, height, static_cast<int64_t>(width),
                   static_cast<int64_t>(height), Interpolation::bicubic);
}

}  // namespace vit
