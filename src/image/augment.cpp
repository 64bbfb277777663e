#include "image/augment.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <tuple>

#include "image/photometric.h"
#include "image/resize.h"

namespace vit {
namespace {

/// A random box with a share of the area in [smallest, largest] and an aspect ratio within a factor of `aspect`
/// of `usual`. Empty if ten tries do not fit.
Box random_box(const Box& image, double smallest, double largest, double usual, double aspect, Random& random) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = static_cast<double>(image.width * image.height) * random.uniform(smallest, largest);
    const double ratio = usual * std::exp(random.uniform(-1, 1) * std::log(aspect));
    const int64_t width = std::llround(std::sqrt(area * ratio));
    const int64_t height = std::llround(std::sqrt(area / ratio));
    if (width < 1 || height < 1 || width > image.width || height > image.height) continue;
    return {random.below(image.width - width + 1), random.below(image.height - height + 1), width, height};
  }
  return {};
}

/// In about the proportions of `size`.
Box random_crop(const Box& image, Size size, double smallest, Random& random) {
  const double usual = static_cast<double>(size.width) / static_cast<double>(size.height);
  if (const Box box = random_box(image, smallest, 1, usual, 4.0 / 3, random); box.width > 0) return box;
  const int64_t width = std::clamp<int64_t>(image.height * size.width / size.height, 1, image.width);
  const int64_t height = std::clamp<int64_t>(image.width * size.height / size.width, 1, image.height);
  return {(image.width - width) / 2, (image.height - height) / 2, width, height};
}

/// Moves the picture by whole pixels, filling with black.
Image shifted(const Image& image, int64_t right, int64_t down) {
  Image result = Image::make(image.width, image.height, image.channels);
  std::ranges::fill(result.bytes(), 0);
  const Box kept{std::max<int64_t>(0, -right), std::max<int64_t>(0, -down), image.width - std::abs(right),
                 image.height - std::abs(down)};
  if (kept.width > 0 && kept.height > 0) paste(image, kept, result, kept.x + right, kept.y + down);
  return result;
}

/// Each pixel comes from `matrix` times its offset from the centre: nearest neighbour, black outside.
Image warped(const Image& image, const std::array<double, 4>& matrix) {
  Image result = Image::make(image.width, image.height, image.channels);
  std::ranges::fill(result.bytes(), 0);
  const int64_t channels = image.channels;
  const double centre_x = static_cast<double>(image.width) / 2;
  const double centre_y = static_cast<double>(image.height) / 2;
  const auto fixed = [](double value) { return std::llround(value * 65536); };
  const int64_t x_step = fixed(matrix[0]);
  const int64_t y_step = fixed(matrix[2]);
  for (int64_t y = 0; y < image.height; ++y) {
    const double left = 0.5 - centre_x;
    const double up = static_cast<double>(y) + 0.5 - centre_y;
    int64_t from_x = fixed(matrix[0] * left + matrix[1] * up + centre_x);
    int64_t from_y = fixed(matrix[2] * left + matrix[3] * up + centre_y);
    for (int64_t x = 0; x < image.width; ++x, from_x += x_step, from_y += y_step) {
      if (std::min(from_x, from_y) < 0 || from_x >> 16 >= image.width || from_y >> 16 >= image.height) continue;
      const uint8_t* from = image.at(from_x >> 16, from_y >> 16);
      uint8_t* to = result.at(x, y);
      for (int64_t c = 0; c < channels; ++c) to[c] = from[c];
    }
  }
  return result;
}

/// TrivialAugment's wide space (Müller and Hutter, 2021), with shifts in proportion to the side.
void trivial_augment(Image& image, Random& random) {
  const double strength = static_cast<double>(random.below(31)) / 30;
  const double amount = random.chance(0.5) ? strength : -strength;
  const auto factor = static_cast<float>(1 + 0.99 * amount);
  const auto shift = [&](int64_t side) { return std::llround(amount * static_cast<double>(side) / 7); };
  const double angle = amount * 0.75 * std::numbers::pi;
  switch (random.below(14)) {
    case 0:
      image = warped(image, {1, 0.99 * amount, 0, 1});
      break;
    case 1:
      image = warped(image, {1, 0, 0.99 * amount, 1});
      break;
    case 2:
      image = warped(image, {std::cos(angle), -std::sin(angle), std::sin(angle), std::cos(angle)});
      break;
    case 3:
      image = shifted(image, shift(image.width), 0);
      break;
    case 4:
      image = shifted(image, 0, shift(image.height));
      break;
    case 5:
      adjust_brightness(image, factor);
      break;
    case 6:
      adjust_saturation(image, factor);
      break;
    case 7:
      adjust_contrast(image, factor);
      break;
    case 8:
      adjust_sharpness(image, factor);
      break;
    case 9:
      posterize(image, 8 - static_cast<int>(std::lround(6 * strength)));
      break;
    case 10:
      solarize(image, static_cast<int>(std::lround(255 * (1 - strength))));
      break;
    case 11:
      autocontrast(image);
      break;
    case 12:
      equalize(image);
      break;
    default:
      break;
  }
}

void fill_with_noise(const Image& image, const Box& box, Random& random) {
  const int64_t length = box.width * image.channels;
  for (int64_t y = box.y; y < box.y + box.height; ++y) {
    for (int64_t i = 0; i < length; i += 8) {
      const uint64_t noise = random.bits();
      std::memcpy(image.at(box.x, y) + i, &noise, std::min<int64_t>(8, length - i));
    }
  }
}

}  // namespace

AugmentSettings faded(AugmentSettings settings, double epochs_left) {
  const auto fade_epochs = static_cast<double>(*settings.fade_epochs);
  if (epochs_left >= fade_epochs) return settings;
  const double strength = epochs_left / fade_epochs;
  settings.crop_scale = std::lerp(1.0, settings.crop_scale, strength);
  settings.crop_padding = std::llround(static_cast<double>(settings.crop_padding) * strength);
  settings.color_jitter *= strength;
  settings.erase *= strength;
  if (strength < 0.5) {  // These have no weak form, so they stop half way.
    settings.trivial = false;
    settings.mixup = settings.cutmix = 0;
  }
  return settings;
}

Variation::Variation(int64_t source_width, int64_t source_height, Size size, const AugmentSettings& settings,
                     Random& random)
    : crop{0, 0, source_width, source_height} {
  if (settings.crop_scale < 1) crop = random_crop(crop, size, settings.crop_scale, random);
  if (const int64_t most = settings.crop_padding; most > 0) {
    right = random.below(2 * most + 1) - most;
    down = random.below(2 * most + 1) - most;
  }
  flip = random.chance(settings.flip);
  if (const double most = settings.color_jitter; most > 0) {
    for (const int64_t tone : random.permutation(3))
      tones.emplace_back(static_cast<Tone>(tone), random.uniform(1 - most, 1 + most));
  }
  if (random.chance(settings.erase))
    erased = random_box({0, 0, size.width, size.height}, 0.02, 1.0 / 3, 1, 1 / 0.3, random);
}

Image augment(const Image& source, Size size, Interpolation interpolation, const AugmentSettings& settings,
              Random random) {
  const Variation variation(source.width, source.height, size, settings, random);
  Image image = resize(source, variation.crop, size.width, size.height, interpolation);
  if (variation.right != 0 || variation.down != 0) image = shifted(image, variation.right, variation.down);
  if (variation.flip) image = orient(image, 2);
  if (!settings.trivial && settings.color_jitter == 0 && settings.erase == 0) return image;

  if (image.pixels == source.pixels) image = source.clone();
  if (settings.trivial) trivial_augment(image, random);
  constexpr std::array kAdjustments{adjust_brightness, adjust_contrast, adjust_saturation};
  for (const auto& [tone, factor] : variation.tones) kAdjustments.at(static_cast<size_t>(tone))(image, factor);
  fill_with_noise(image, variation.erased, random);
  return image;
}

std::vector<int64_t> patches_of_a_region(int64_t rows, int64_t columns, int64_t count, Random random) {
  constexpr double kBlur = 1.0 / 3;  // Of the region's edge, as a share of the side.
  const auto side = static_cast<double>(std::min(rows, columns));
  const double x = random.uniform(0, static_cast<double>(columns - 1));
  const double y = random.uniform(0, static_cast<double>(rows - 1));
  std::vector<std::pair<double, int64_t>> by_distance;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const double distance =
          std::max(std::abs(static_cast<double>(column) - x), std::abs(static_cast<double>(row) - y));
      by_distance.emplace_back(distance + random.uniform(0, kBlur * side), row * columns + column);
    }
  }
  std::ranges::nth_element(by_distance, by_distance.begin() + count - 1);
  std::vector<int64_t> patches;
  for (int64_t i = 0; i < count; ++i) patches.push_back(by_distance[i].second);
  std::ranges::sort(patches);
  return patches;
}

Image showing_only(const Image& image, int64_t patch_size, const std::vector<int64_t>& patches) {
  Image result = Image::make(image.width, image.height, image.channels);
  std::ranges::fill(result.bytes(), 128);
  const int64_t grid = image.width / patch_size;
  for (const int64_t patch : patches) {
    const Box box{patch % grid * patch_size, patch / grid * patch_size, patch_size, patch_size};
    paste(image, box, result, box.x, box.y);
  }
  return result;
}

Mix::Mix(const AugmentSettings& settings, Size size, Random random) {
  if (settings.mixup == 0 && settings.cutmix == 0) return;
  cut_ = settings.cutmix > 0 && (settings.mixup == 0 || random.chance(0.5));
  share_ = random.beta(cut_ ? settings.cutmix : settings.mixup);
  if (!cut_) return;
  const auto span_along = [&](int64_t side) {
    const auto half = static_cast<int64_t>(static_cast<double>(side) * std::sqrt(1 - share_) / 2);
    const int64_t middle = random.below(side);
    const int64_t first = std::max<int64_t>(0, middle - half);
    return std::pair(first, std::min(side, middle + half) - first);
  };
  std::tie(box_.x, box_.width) = span_along(size.width);
  std::tie(box_.y, box_.height) = span_along(size.height);
  share_ = 1 - static_cast<double>(box_.width * box_.height) / static_cast<double>(size.area());
}

void Mix::apply(const Image& one, const Image& other) const {
  const Image before = one.clone();
  if (cut_) {
    paste(other, box_, one, box_.x, box_.y);
    paste(before, box_, other, box_.x, box_.y);
  } else {
    blend(one, other, static_cast<float>(share_));
    blend(other, before, static_cast<float>(share_));
  }
}

}  // namespace vit
