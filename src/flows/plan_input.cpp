#include "flows/plan.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/parallel.h"
#include "dataset/reading.h"
#include "image/decode.h"

namespace vit {
namespace {

constexpr int64_t kProbes = 32;

/// Squashing keeps every pixel in view, and pretrained features bear it well up to about this aspect ratio.
constexpr double kMostSquash = 2;

/// Ordinary photos, of up to 3:2, get a square, which serves upright and level ones alike.
constexpr double kMostAspectOfSquare = 1.6;
constexpr double kLongestAspect = 32;

/// A patch that covers fewer source pixels than this adds cost and little else.
constexpr double kSourcePixelsPerPatch = 10;

/// More patches tell similar classes apart better, at a cost that a few thousand images can bear.
constexpr int64_t kFinestGrid = 22;
constexpr double kPatchesInAll = 1.5e6;
/// Under a time limit, one pass at a finer grid than the usual may take this share of it.
constexpr double kShareOfLimit = 1.0 / 3;

constexpr int64_t kCoarsestGrid = 8;
/// Under a time limit, that pass is at the coarsest grid if it would otherwise take more than this share of it.
constexpr double kShareForSurvey = 0.6;

/// With fewer images, in all or for each output, a trial of two sizes would be left to chance.
constexpr int64_t kFewestForTrial = 300;
constexpr int64_t kFewestPerOutput = 6;

int64_t largest_grid_for(int64_t images, int64_t trained_grid, double affordable_patches) {
  const auto affordable =
      static_cast<int64_t>(std::sqrt(std::min(kPatchesInAll, affordable_patches) / static_cast<double>(images)));
  return std::min(trained_grid, std::clamp(affordable, kUsualGrid, kFinestGrid));
}

/// Of a few of the pictures, as they are decoded: large ones at a reduced scale, which is still more than any model
/// takes.
std::vector<Size> some_shapes(std::span<const Sample> samples, const Settings& settings) {
  std::vector<Size> shapes(std::min(kProbes, std::ssize(samples)));
  try_each(std::ssize(shapes), [&](int64_t i) {
    const Image image = decode_image(samples[part_of(std::ssize(samples), std::ssize(shapes), i).first].source.read(),
                                     kFinestGrid * settings.model.patch_size, settings.preprocess.reading);
    shapes[i] = {image.height, image.width};
  });
  std::erase(shapes, Size());
  if (shapes.empty()) shapes.emplace_back(1'000'000);  // Reading them will say what is wrong.
  return shapes;
}

double aspect_of(Size size) { return static_cast<double>(size.width) / static_cast<double>(size.height); }

double quantile(std::span<const Size> shapes, double share, const std::function<double(Size)>& measure) {
  auto values = shapes | std::views::transform(measure) | std::ranges::to<std::vector>();
  std::ranges::sort(values);
  return values[static_cast<size_t>(share * static_cast<double>(values.size()))];
}

/// The usual picture's, if nearly all are far from square in the same direction.
double aspect_for(std::span<const Size> shapes) {
  constexpr double kExceptions = 0.2;
  const bool wide = quantile(shapes, kExceptions, aspect_of) > kMostAspectOfSquare;
  const bool tall = quantile(shapes, 1 - kExceptions, aspect_of) < 1 / kMostAspectOfSquare;
  return wide || tall ? std::clamp(quantile(shapes, 0.5, aspect_of), 1 / kLongestAspect, kLongestAspect) : 1;
}

/// The grids that an adaptation may choose from, rising. A pretrained model wants its patches even where the pictures
/// have few pixels to fill them with, so their size only limits the finest.
std::vector<int64_t> ladder_up_to(int64_t finest) {
  std::vector<int64_t> grids{kCoarsestGrid, kSurveyGrid, kUsualGrid};
  // A step of a patch or two is not worth a pass.
  std::erase_if(grids, [&](int64_t grid) { return grid + 2 >= finest; });
  grids.push_back(finest);
  return grids;
}

/// Settles `image_size` where there will be no trial, and otherwise `survey_size`. `source_side` is that of a square
/// with as many pixels as the input could have without enlarging the usual picture.
void choose_sizes(InputPlan& plan, int64_t images, int64_t outputs, double source_side, int64_t trained_grid,
                  const MeasureSeconds& seconds_per_patch) {
  Settings& settings = plan.settings;
  const double limit = settings.train.time_limit.value;
  const double patches_in_limit = limit > 0 ? limit / seconds_per_patch() : std::numeric_limits<double>::infinity();
  const int64_t largest = largest_grid_for(images, trained_grid, kShareOfLimit * patches_in_limit);
  const int64_t least = std::min(largest, settings.adapt.enabled ? kUsualGrid : kCoarsestGrid);
  const int64_t finest = std::clamp<int64_t>(std::llround(source_side / kSourcePixelsPerPatch), least, largest);
  const auto fits_limit = [&](int64_t grid) {
    return static_cast<double>(images * grid * grid) <= kShareForSurvey * patches_in_limit;
  };
  const bool too_few_to_try = images < std::max(kFewestForTrial, kFewestPerOutput * outputs);
  const bool has_latency = settings.adapt.max_latency.value > 0;
  if (!settings.adapt.enabled || (too_few_to_try && fits_limit(finest) && !has_latency)) {
    settings.model.image_size = plan.sizes.emplace_back(plan.size_of_grid(finest));
    return;
  }
  const std::vector<int64_t> grids = ladder_up_to(finest);
  for (const int64_t grid : grids) plan.sizes.push_back(plan.size_of_grid(grid));
  if (settings.adapt.survey_size == kAuto)
    settings.adapt.survey_size = plan.sizes[grids.size() > 1 && fits_limit(grids[1]) ? 1 : 0];
}

}  // namespace

Size InputPlan::size_of_grid(int64_t grid) const {
  const auto side = static_cast<double>(grid);
  const int64_t shorter = std::max(1LL, std::llround(side / std::sqrt(std::max(aspect, 1 / aspect))));
  const int64_t longer = std::llround(side * side / static_cast<double>(shorter));
  return (aspect >= 1 ? Size(shorter, longer) : Size(longer, shorter)) * settings.model.patch_size;
}

int64_t InputPlan::grid_of_size(Size size) const {
  return std::llround(std::sqrt((size / settings.model.patch_size).area()));
}

InputPlan plan_input(Settings settings, std::span<const Sample> samples, int64_t outputs, int64_t trained_grid,
                     const MeasureSeconds& seconds_per_patch) {
  InputPlan plan{std::move(settings)};
  SizeOrAuto& size = plan.settings.model.image_size;
  SizeOrAuto& survey_size = plan.settings.adapt.survey_size;
  Resize& resize = plan.settings.preprocess.resize;
  const bool follows_data = size == kAuto || resize == Resize::automatic;
  const std::vector<Size> shapes = follows_data ? some_shapes(samples, plan.settings) : std::vector<Size>();
  // A crop was asked for to cut long pictures down.
  if (size != kAuto || resize != Resize::crop) plan.aspect = size != kAuto ? aspect_of(*size) : aspect_for(shapes);
  const auto stretch = [&](Size shape) {
    return std::max(aspect_of(shape) / plan.aspect, plan.aspect / aspect_of(shape));
  };
  if (resize == Resize::automatic) resize = quantile(shapes, 0.5, stretch) > kMostSquash ? Resize::pad : Resize::squash;

  if (size == kAuto) {
    const auto side_around = [&](Size shape) { return std::sqrt(static_cast<double>(shape.area()) * stretch(shape)); };
    choose_sizes(plan, std::ssize(samples), outputs, quantile(shapes, 0.5, side_around), trained_grid,
                 seconds_per_patch);
  } else {
    plan.sizes = {*size};
  }
  if (plan.settings.adapt.enabled && survey_size == kAuto) survey_size = size;
  return plan;
}

}  // namespace vit
