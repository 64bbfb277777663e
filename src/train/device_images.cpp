#include "train/device_images.h"

#include <ATen/ATen.h>

#include "base/parallel.h"

namespace vit {
namespace {

/// One row of numbers for each view, so that all go to the device at once.
enum Column : uint8_t { kCrop = 0, kErased = 4, kShift = 8, kFlip = 10, kTones = 11, kColumns = 20 };

void append_row(const Variation& variation, std::vector<float>& table) {
  for (const Box& box : {variation.crop, variation.erased}) {
    for (const int64_t value : {box.x, box.y, box.width, box.height}) table.push_back(static_cast<float>(value));
  }
  table.insert(table.end(),
               {static_cast<float>(variation.right), static_cast<float>(variation.down), variation.flip ? 1.0F : 0.0F});
  const size_t factors = table.size();  // For each of three turns, a factor for each tone.
  table.resize(factors + 9, 1);
  for (size_t turn = 0; turn < variation.tones.size(); ++turn)
    table[factors + 3 * turn + static_cast<size_t>(variation.tones[turn].first)] = variation.tones[turn].second;
}

Tensor filter(const Tensor& distance, Interpolation interpolation) {
  const Tensor x = distance.abs();
  if (interpolation == Interpolation::bilinear) return (1 - x).clamp_min(0);
  return at::where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2) * (x < 2);
}

/// [views, side, length]: crops, resizes, shifts and flips along one axis, 0 for x and 1 for y.
Tensor resampling(const Tensor& table, int64_t axis, int64_t length, int64_t side, Interpolation interpolation) {
  const auto column = [&](int64_t index) { return table.select(1, index).view({-1, 1, 1}); };
  Tensor to = at::arange(side, table.options()).view({1, -1, 1}) + 0.5;
  if (axis == 0) to = at::lerp(to, side - to, column(kFlip));
  to = to - column(kShift + axis);
  const Tensor from = at::arange(length, table.options()) + 0.5 - column(kCrop + axis);
  const Tensor extent = column(kCrop + 2 + axis);
  const Tensor scale = extent / side;
  const Tensor weights =
      filter((from - to * scale) / scale.clamp_min(1), interpolation) * ((from > 0) & (from < extent));
  return at::where((to > 0) & (to < side), weights / weights.sum(2, true), 0);
}

Tensor levels(const Tensor& values) { return values.round().clamp_(0, 255); }

/// `planes` is [views, channels, height, width].
Tensor with_tones(Tensor planes, const Tensor& table) {
  const auto grey = [&] {
    if (planes.size(1) == 1) return planes;
    return 0.299 * planes.narrow(1, 0, 1) + 0.587 * planes.narrow(1, 1, 1) + 0.114 * planes.narrow(1, 2, 1);
  };
  for (int64_t turn = 0; turn < 3; ++turn) {
    // Two of the three factors are 1.
    const auto factors = table.narrow(1, kTones + 3 * turn, 3).t().reshape({3, -1, 1, 1, 1}).unbind();
    const Tensor luma = grey();
    planes = levels(planes * (factors[0] * factors[1] * factors[2]) + luma.mean({2, 3}, true) * (1 - factors[1]) +
                    luma * (1 - factors[2]));
  }
  return planes;
}

Tensor with_boxes_erased(const Tensor& planes, const Tensor& table) {
  const auto inside = [&](int64_t axis) {
    const Tensor offset = at::arange(planes.size(3 - axis), table.options()) - table.narrow(1, kErased + axis, 1);
    return (offset >= 0) & (offset < table.narrow(1, kErased + 2 + axis, 1));
  };
  return at::where((inside(1).unsqueeze(2) & inside(0).unsqueeze(1)).unsqueeze(1), at::randint_like(planes, 256),
                   planes);
}

}  // namespace

std::optional<DeviceImages> DeviceImages::upload(std::span<const Sample> samples,
                                                 const std::function<Image(const Sample&)>& image_of,
                                                 int64_t most_bytes, c10::Device device) {
  const Image first = image_of(samples[0]);
  if (first.size() * std::ssize(samples) > most_bytes) return std::nullopt;
  std::vector<Image> images(samples.size());
  parallel_for(std::ssize(samples), [&](int64_t i) { images[i] = image_of(samples[i]); });
  const auto differs = [&](const Image& image) { return image.width != first.width || image.height != first.height; };
  if (std::ranges::any_of(images, differs)) return std::nullopt;
  DeviceImages result;
  try {
    result.images_ = stack_images(images).to(device);
  } catch (const c10::OutOfMemoryError&) {
    return std::nullopt;
  }
  for (int64_t i = 0; i < std::ssize(samples); ++i) result.row_of_[samples[i].hash] = i;
  return result;
}

Tensor DeviceImages::augmented(std::span<const std::pair<uint64_t, Random>> wanted, Size size,
                               Interpolation interpolation, const AugmentSettings& augment) const {
  std::vector<int64_t> rows;
  std::vector<float> choices;
  for (auto [hash, random] : wanted) {
    rows.push_back(row_of_.at(hash));
    append_row({images_.size(2), images_.size(1), size, augment, random}, choices);
  }
  Tensor sources = images_.index_select(0, to_device(at::tensor(rows), images_.device()));
  if (augment == AugmentSettings{.mixup = augment.mixup, .cutmix = augment.cutmix}) return sources;

  const Tensor table = to_device(at::tensor(choices), images_.device()).view({-1, kColumns});
  Tensor planes = sources.permute({0, 3, 1, 2}).to(at::kFloat);
  planes =
      levels(at::matmul(planes, resampling(table, 0, images_.size(2), size.width, interpolation).mT().unsqueeze(1)));
  planes = levels(at::matmul(resampling(table, 1, images_.size(1), size.height, interpolation).unsqueeze(1), planes));
  if (augment.color_jitter > 0) planes = with_tones(planes, table);
  if (augment.erase > 0) planes = with_boxes_erased(planes, table);
  return planes.permute({0, 2, 3, 1}).to(at::kByte).contiguous();
}

Tensor mixed(const Tensor& views, const Tensor& partners, const Mix& mix) {
  const std::optional<Box> box = mix.cut();
  if (!box) return levels(at::lerp(partners.to(at::kFloat), views.to(at::kFloat), mix.share())).to(at::kByte);
  const auto inside = [&](const Tensor& all) {
    return all.narrow(1, box->y, box->height).narrow(2, box->x, box->width);
  };
  inside(views).copy_(inside(partners));
  return views;
}

}  // namespace vit
