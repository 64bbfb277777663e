#include "image/preprocess.h"

#include <algorithm>
#include <cmath>

#include "image/decode.h"
#include "image/resize.h"

namespace vit {
namespace {

/// What lies beyond this many times the input's length is cropped before the resize, which would blow a 5000x1 strip
/// up to gigabytes.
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

/// The fraction by which a picture is resized, so as to cover a frame for `crop`, and otherwise to fit inside it.
struct Scale {
  Scale(Size picture, Size frame, Resize resize) {
    const bool is_wider = picture.width * frame.height >= picture.height * frame.width;
    const bool by_height = is_wider == (resize == Resize::crop);
    from = by_height ? picture.height : picture.width;
    to = by_height ? frame.height : frame.width;
  }

  int64_t rounded_down(int64_t length) const { return length * to / from; }
  int64_t rounded(int64_t length) const { return std::max<int64_t>(1, (length * to + from / 2) / from); }
  /// The other way.
  int64_t original(int64_t length) const { return std::max<int64_t>(1, length * from / to); }

  int64_t from;
  int64_t to;
};

}  // namespace

Preprocessor::Preprocessor(const ModelSettings& model, PreprocessSettings settings)
    : size_(*model.image_size), channels_(model.in_channels), settings_(std::move(settings)) {}

Preprocessor Preprocessor::for_augmentation(const AugmentSettings& augment) const {
  Preprocessor result = *this;
  if (augment.crop_scale < 1) {
    const double factor = std::min(kLargestSource, 1 / std::sqrt(augment.crop_scale));
    const auto larger = [&](int64_t side) { return std::llround(static_cast<double>(side) * factor); };
    result.source_size_ = {larger(size_.height), larger(size_.width)};
  }
  return result;
}

Size Preprocessor::resized_size() const {
  const auto with_margins = [&](int64_t side) {
    return static_cast<int64_t>(static_cast<double>(side) / settings_.crop_fraction + 1e-6);
  };
  return gives_model_input() ? Size(with_margins(size_.height), with_margins(size_.width)) : source_size_;
}

int64_t Preprocessor::decoded_side() const {
  return std::max({resized_size().height, resized_size().width, kLeastWantedSide});
}

Image Preprocessor::decoded(std::string_view bytes) const {
  return decode_image(bytes, decoded_side(), settings_.reading);
}

Image Preprocessor::from_encoded(std::string_view bytes) const { return from_rgb(decoded(bytes)); }

Image Preprocessor::from_rgb(const Image& rgb) const {
  const Image image = channels_ == 1 ? to_grey(rgb) : rgb;
  if (!gives_model_input()) {
    const Scale scale({image.height, image.width}, source_size_, settings_.resize);
    const bool would_grow = scale.to > scale.from;
    return fitted(image, would_grow ? Size(scale.original(source_size_.height), scale.original(source_size_.width))
                                    : source_size_);
  }
  const Image large = fitted(image, resized_size());
  return resize(large, centred(large, size_.width, size_.height, settings_.crop_rounding), size_.width, size_.height,
                settings_.interpolation);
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
  const Scale scale({picture.height, picture.width}, size_, settings_.resize);
  const auto share = [&](int64_t of_input, int64_t of_picture) {
    return settings_.crop_fraction * static_cast<double>(of_input * scale.from) /
           static_cast<double>(of_picture * scale.to);
  };
  return {share(size_.width, picture.width), share(size_.height, picture.height)};
}

/// A picture of `size`, or for `crop` one that just covers that.
Image Preprocessor::fitted(const Image& image, Size size) const {
  const Box whole{0, 0, image.width, image.height};
  const Size full(image.full_height > 0 ? image.full_height : image.height,
                  image.full_width > 0 ? image.full_width : image.width);
  const Scale scale(full, size, settings_.resize);
  if (settings_.resize == Resize::crop) {
    const Size longest = size * kLongestAspect;
    const Scale of_decoded({image.height, image.width}, size, Resize::crop);
    const Box box = centred(image, std::min(image.width, of_decoded.original(longest.width)),
                            std::min(image.height, of_decoded.original(longest.height)));
    return resize(image, box, std::min(scale.rounded_down(full.width), longest.width),
                  std::min(scale.rounded_down(full.height), longest.height), settings_.interpolation);
  }
  if (settings_.resize != Resize::pad) return resize(image, whole, size.width, size.height, settings_.interpolation);

  const Image inner =
      resize(image, whole, scale.rounded(full.width), scale.rounded(full.height), settings_.interpolation);
  Image frame = Image::make(size.width, size.height, channels_);
  const auto colour = pad_colour();
  for (int64_t i = 0; i < size.area(); ++i) std::ranges::copy(colour, frame.pixels.get() + i * channels_);
  const Box place = centred(frame, inner.width, inner.height);
  paste(inner, {0, 0, inner.width, inner.height}, frame, place.x, place.y);
  return frame;
}

}  // namespace vit
