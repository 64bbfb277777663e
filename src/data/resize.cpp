#include "data/resize.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/_upsample_bilinear2d_aa.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/InferenceMode.h>

#include <cmath>

namespace vit {
namespace {

/// A zoom is the result's pixels per pixel of `source`, from its top left corner. Without one, it spans the source.
Image resampled(const Image& source, int64_t width, int64_t height, Interpolation interpolation,
                std::optional<double> zoom_across = {}, std::optional<double> zoom_down = {}) {
  if (source.width == width && source.height == height) return source;
  const c10::InferenceMode no_autograd;
  const int64_t channels = source.channels;
  const at::Tensor in = at::from_blob(source.pixels.get(), {1, channels, source.height, source.width},
                                      {source.size(), 1, source.width * channels, channels}, at::kByte);
  const std::array size{height, width};
  const at::Tensor out =
      (interpolation == Interpolation::bicubic ? at::_upsample_bicubic2d_aa(in, size, false, zoom_down, zoom_across)
                                               : at::_upsample_bilinear2d_aa(in, size, false, zoom_down, zoom_across))
          .contiguous(at::MemoryFormat::ChannelsLast);
  return {width, height, channels, {out.data_ptr<uint8_t>(), [out](uint8_t*) {}}};
}

}  // namespace

Image resize(const Image& image, const Box& box, int64_t width, int64_t height, Interpolation interpolation) {
  // ATen's vector path wants dense rows.
  Image source = image;
  if (box.width != image.width || box.height != image.height) {
    source = Image::make(box.width, box.height, image.channels);
    paste(image, box, source, 0, 0);
  }
  return resampled(source, width, height, interpolation);
}

Image trimmed(const Image& image, double width, double height) {
  return resampled(image, static_cast<int64_t>(width), static_cast<int64_t>(height), Interpolation::bicubic,
                   std::floor(width) / width, std::floor(height) / height);
}

}  // namespace vit
