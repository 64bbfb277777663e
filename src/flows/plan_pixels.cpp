#include <algorithm>

#include "base/parallel.h"
#include "dataset/reading.h"
#include "flows/plan.h"
#include "image/decode.h"
#include "image/mirroring.h"
#include "image/pixel_survey.h"
#include "image/signature.h"

namespace vit {
namespace {

constexpr int64_t kFilesSurveyed = 128;
/// Enough to compare classes with their mirror images, at a cost that no run notices.
constexpr int64_t kMirroredPerClass = 40;
constexpr int64_t kMirroredInAll = 2000;
constexpr int64_t kMirroredSide = 32;
constexpr double kUsualFlip = 0.5;

}  // namespace

PixelReading plan_reading(PixelReading reading, std::span<const Sample> samples, const Log& log) {
  std::vector<PixelSurvey> files(std::min(kFilesSurveyed, std::ssize(samples)));
  try_each(std::ssize(files), [&](int64_t i) {
    const Source& file = samples[part_of(std::ssize(samples), std::ssize(files), i).first].source;
    if (format_of(file.read_start(kSignatureBytes)) != ImageFormat::jpeg)
      files[i] = survey_pixels(file.read(), reading);
  });
  if (const auto range = range_for(files); range && !reading.range) {
    reading.range = range;
    log.info("Images of more than 8 bits are read with {:g} as black and {:g} as white", range->low, range->high);
  }
  if (const AutoOr level = background_for(files); level != kAuto && reading.background == kAuto) {
    reading.background = level;
    log.info("Transparent images are laid on {}, because many are white", *level == 0 ? "black" : "grey");
  }
  return reading;
}

double plan_flip(const PixelReading& reading, std::span<const Sample> samples, const Task& task, const Log& log) {
  std::map<int64_t, std::vector<const Sample*>> by_class;
  for (const Sample& sample : samples) by_class[sample.stratum].push_back(&sample);
  std::vector<const Sample*> chosen;
  for (const auto& [index, members] : by_class) {
    const int64_t count = std::min({std::ssize(members), kMirroredPerClass, kMirroredInAll / std::ssize(by_class)});
    for (int64_t i = 0; i < count; ++i) chosen.push_back(members[part_of(std::ssize(members), count, i).first]);
  }
  std::vector<EdgeProfile> pictures(chosen.size());
  try_each(std::ssize(chosen), [&](int64_t i) {
    pictures[i] = edge_profile_of(decode_image(chosen[i]->source.read(), kMirroredSide, reading), chosen[i]->stratum);
  });
  std::erase_if(pictures, [](const EdgeProfile& picture) { return picture.upright.empty(); });
  const auto pair = mirrored_classes(pictures);
  if (!pair) return kUsualFlip;
  log.info("No image is flipped, because a mirror turns `{}` into `{}`", task.label_of(*by_class[pair->first][0]),
           task.label_of(*by_class[pair->second][0]));
  return 0;
}

}  // namespace vit
