#include "flows/plan.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "dataset/reading.h"
#include "image/decode.h"

namespace vit {
namespace {

constexpr int64_t kProbes = 32;

/// Squashing keeps every pixel in view, and pretrained features bear it well up to about this aspect ratio.
constexpr double kMostSquash = 2;

/// A patch that covers fewer source pixels than this adds cost and little else.
constexpr double kSourcePixelsPerPatch = 10;

/// More patches tell similar classes apart better, at a cost that a few thousand images can bear.
constexpr int64_t kFinestGrid = 22;
constexpr double kPatchesInAll = 1.5e6;
/// Under a time limit, one pass at a finer grid than the usual may take this share of it.
constexpr double kShareOfLimit = 1.0 / 3;

int64_t largest_grid_for(size_t images, int64_t trained_grid, const Settings& settings,
                         const MeasureSeconds& seconds_per_patch) {
  const double limit = settings.train.time_limit.value;
  const bool may_go_finer = trained_grid > kUsualGrid && settings.model.image_size == kAuto;
  double patches = kPatchesInAll;
  if (limit > 0 && may_go_finer) patches = std::min(patches, kShareOfLimit * limit / seconds_per_patch());
  const auto affordable = static_cast<int64_t>(std::sqrt(patches / static_cast<double>(images)));
  return std::min(trained_grid, std::clamp(affordable, kUsualGrid, kFinestGrid));
}

double median(std::vector<double> values, double if_none) {
  std::erase(values, 0.0);
  if (values.empty()) return if_none;
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

Settings plan_input(Settings settings, std::span<const Sample> samples, int64_t trained_grid,
                    const MeasureSeconds& seconds_per_patch) {
  if (settings.model.image_size != kAuto && settings.preprocess.resize != Resize::automatic) return settings;
  const int64_t largest_grid = largest_grid_for(samples.size(), trained_grid, settings, seconds_per_patch);
  const int64_t largest_side = largest_grid * settings.model.patch_size;
  const int64_t probes = std::min(kProbes, std::ssize(samples));
  std::vector<double> sides(probes);
  std::vector<double> aspects(probes);
  try_each(probes, [&](int64_t i) {
    const Image image = decode_image(samples[part_of(std::ssize(samples), probes, i).first].source.read(), largest_side,
                                     settings.preprocess.reading);
    const auto [shorter, longer] = std::minmax(image.width, image.height);
    sides[i] = static_cast<double>(longer);
    aspects[i] = sides[i] / static_cast<double>(shorter);
  });
  if (settings.preprocess.resize == Resize::automatic) {
    settings.preprocess.resize = median(aspects, 1) > kMostSquash ? Resize::pad : Resize::squash;
  }
  if (settings.model.image_size == kAuto) {
    const int64_t grid = std::llround(median(sides, 1e6) / kSourcePixelsPerPatch);
    settings.model.image_size =
        std::clamp(grid, std::min(largest_grid, kUsualGrid / 2), largest_grid) * settings.model.patch_size;
  }
  return settings;
}

}  // namespace vit
