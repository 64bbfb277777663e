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

/// An adaptation looks at every image with this grid first. It takes under half of the usual one's arithmetic, and
/// with the last block trained, most sets lose nothing by it.
constexpr int64_t kSurveyGrid = 11;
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

double median(std::vector<double> values, double if_none) {
  std::erase(values, 0.0);
  if (values.empty()) return if_none;
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Of a few of the pictures.
struct UsualShape {
  double longer_side = 0;  ///< Large ones are measured at a reduced scale, which is still more than any model takes.
  double aspect = 1;
};

UsualShape usual_shape(std::span<const Sample> samples, const Settings& settings) {
  const int64_t probes = std::min(kProbes, std::ssize(samples));
  std::vector<double> sides(probes);
  std::vector<double> aspects(probes);
  try_each(probes, [&](int64_t i) {
    const Image image = decode_image(samples[part_of(std::ssize(samples), probes, i).first].source.read(),
                                     kFinestGrid * settings.model.patch_size, settings.preprocess.reading);
    const auto [shorter, longer] = std::minmax(image.width, image.height);
    sides[i] = static_cast<double>(longer);
    aspects[i] = sides[i] / static_cast<double>(shorter);
  });
  return {median(sides, 1e6), median(aspects, 1)};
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

/// The sizes to choose from. It settles `image_size` where there will be no trial, and otherwise `survey_size`.
std::vector<int64_t> choose_sizes(Settings& settings, int64_t images, int64_t outputs, double longer_side,
                                  int64_t trained_grid, const MeasureSeconds& seconds_per_patch) {
  const int64_t patch = settings.model.patch_size;
  const double limit = settings.train.time_limit.value;
  const double patches_in_limit = limit > 0 ? limit / seconds_per_patch() : std::numeric_limits<double>::infinity();
  const int64_t largest = largest_grid_for(images, trained_grid, kShareOfLimit * patches_in_limit);
  const int64_t least = std::min(largest, settings.adapt.enabled ? kUsualGrid : kCoarsestGrid);
  const int64_t finest = std::clamp<int64_t>(std::llround(longer_side / kSourcePixelsPerPatch), least, largest);
  const auto fits_limit = [&](int64_t grid) {
    return static_cast<double>(images * grid * grid) <= kShareForSurvey * patches_in_limit;
  };
  const bool too_few_to_try = images < std::max(kFewestForTrial, kFewestPerOutput * outputs);
  const bool has_latency = settings.adapt.max_latency.value > 0;
  if (!settings.adapt.enabled || (too_few_to_try && fits_limit(finest) && !has_latency)) {
    settings.model.image_size = finest * patch;
    return {finest * patch};
  }
  std::vector<int64_t> sizes;
  for (const int64_t grid : ladder_up_to(finest)) sizes.push_back(grid * patch);
  const int64_t usual_start = sizes.size() > 1 ? sizes[1] : sizes[0];
  if (settings.adapt.survey_size == kAuto)
    settings.adapt.survey_size = fits_limit(usual_start / patch) ? usual_start : sizes[0];
  return sizes;
}

}  // namespace

InputPlan plan_input(Settings settings, std::span<const Sample> samples, int64_t outputs, int64_t trained_grid,
                     const MeasureSeconds& seconds_per_patch) {
  AutoOr& size = settings.model.image_size;
  AutoOr& survey_size = settings.adapt.survey_size;
  Resize& resize = settings.preprocess.resize;
  const UsualShape shape = size == kAuto || resize == Resize::automatic ? usual_shape(samples, settings) : UsualShape();
  if (resize == Resize::automatic) resize = shape.aspect > kMostSquash ? Resize::pad : Resize::squash;

  std::vector<int64_t> sizes = size == kAuto ? choose_sizes(settings, std::ssize(samples), outputs, shape.longer_side,
                                                            trained_grid, seconds_per_patch)
                                             : std::vector{*size};
  if (settings.adapt.enabled && survey_size == kAuto) survey_size = size;
  return {std::move(settings), std::move(sizes)};
}

}  // namespace vit
