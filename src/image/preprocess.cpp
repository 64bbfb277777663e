#include "image/preprocess.h"

#include <algorithm>
#include <cmath>

#include "image/decode.h"
#include "image/resize.h"

namespace vit {
namespace {

/// What lies beyond this aspect ratio is cropped before the resize, which would blow a 5000x1 strip up to gigabytes.
constexpr int64_t kLongestAspect = 8;

/// Larger sources would add detail to the smallest crops only, and cost cache for all.
constexpr double kLargestSource = 1.5;

/// A small model would notice how a JPEG was reduced, if little resizing followed. 12 megapixels still shrink to 1/8.
constexpr int64_t kLeastWantedSide = 180;

int64_t margin(int64_t outer, int64_t inner, CropRounding rounding) {
  return rounding == CropRounding::down ? (outer - inner) / 2 : std::llrint(static_cast<double>(outer - inner) / 2);
}

Box centred(const Image& image, int64_t width, int64_t height, CropRounding rounding = CropRounding::down) {
  return {margin(image.width, width, rounding), margin(image.height, height, rounding), width, height};
}

}  // namespace

Preprocessor::Preprocessor(const ModelSettings& model, PreprocessSettings settings)
    : side_(*model.image_size), channels_(model.in_channels), settings_(std::move(settings)) {}

Preprocessor Preprocessor::for_augmentation(const AugmentSettings& augment) const {
  Preprocessor result = *this;
  if (augment.crop_scale < 1) {
    result.source_side_ =
        std::llround(static_cast<double>(side_) * std::min(kLargestSource, 1 / std::sqrt(augment.crop_scale)));
  }
  return result;
}

int64_t Preprocessor::resized_side() const {
  return gives_model_input() ? static_cast<int64_t>(static_cast<double>(side_) / settings_.crop_fraction + 1e-6)
                             : source_side_;
}

int64_t Preprocessor::decoded_side() const { return std::max(resized_side(), kLeastWantedSide); }

Image Preprocessor::decoded(std::string_view bytes) const {
  return decode_image(bytes, decoded_side(), settings_.reading);
}

Image Preprocessor::from_encoded(std::string_view bytes) const { return from_rgb(decoded(bytes)); }

Image Preprocessor::from_rgb(const Image& rgb) const {
  const Image image = channels_ == 1 ? to_grey(rgb) : rgb;
  if (!gives_model_input()) {
    const auto [shorter, longer] = std::minmax(image.width, image.height);
    return fitted(image, std::min(source_side_, settings_.resize == Resize::crop ? shorter : longer));
  }
  const Image large = fitted(image, resized_side());
  return resize(large, centred(large, side_, side_, settings_.crop_rounding), side_, side_, settings_.interpolation);
}

std::vector<uint8_t> Preprocessor::pad_colour() const {
  std::vector<uint8_t> colour(channels_);
  for (size_t c = 0; c < colour.size(); ++c)
    colour[c] =
        static_cast<uint8_t>(std::clamp(std::lround(settings_.mean[c % settings_.mean.size()] * 255), 0L, 255L));
  return colour;
}

View Preprocessor::view_of(const Image& picture) const {
  if (settings_.resize == Resize::squash) return {settings_.crop_fraction, settings_.crop_fraction};
  const auto [shorter, longer] = std::minmax(picture.width, picture.height);
  const double side =
      settings_.crop_fraction * static_cast<double>(settings_.resize == Resize::crop ? shorter : longer);
  return {side / static_cast<double>(picture.width), side / static_cast<double>(picture.height)};
}

/// A square of `side`, or for `crop` a picture whose shorter side is that.
Image Preprocessor::fitted(const Image& image, int64_t side) const {
  const Box whole{0, 0, image.width, image.height};
  const int64_t width = image.full_width > 0 ? image.full_width : image.width;
  const int64_t height = image.full_height > 0 ? image.full_height : image.height;
  const auto [shorter, longer] = std::minmax(width, height);
  if (settings_.resize == Resize::crop) {
    const int64_t longest = std::min(image.width, image.height) * kLongestAspect;
    const Box box = centred(image, std::min(image.width, longest), std::min(image.height, longest));
    const auto scaled = [&](int64_t length) { return std::min(length * side / shorter, side * kLongestAspect); };
    return resize(image, box, scaled(width), scaled(height), settings_.interpolation);
  }
  if (settings_.resize != Resize::pad) return resize(image, whole, side, side, settings_.interpolation);

  const auto scaled = [&](int64_t length) { return std::max<int64_t>(1, (length * side + longer / 2) / longer); };
  const Image inner = resize(image, whole, scaled(width), scaled(height), settings_.interpolation);
  Image square = Image::make(side, side, channels_);
  const auto colour = pad_colour();
  for (int64_t i = 0; i < side * side; ++i) std::ranges::copy(colour, square.pixels.get() + i * channels_);
  const Box place = centred(square, inner.width, inner.height);
  paste(inner, {0, 0, inner.width, inner.height}, square, place.x, place.y);
  return square;
}

}  // namespace vit
