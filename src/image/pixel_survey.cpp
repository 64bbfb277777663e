#include "image/pixel_survey.h"

#include <algorithm>

#include "image/codecs.h"

namespace vit {
namespace {

constexpr int64_t kValuesPerFile = 4096;
/// Of all values, at each end: dead and stuck pixels.
constexpr double kOutlierShare = 1e-3;
/// Small hot spots may be what matters, so the range reaches this share of its span beyond the bulk of the values.
constexpr double kHeadroom = 0.5;
/// Ink within this many levels of its background is lost.
constexpr int kFaint = 32;

}  // namespace

PixelSurvey survey_pixels(std::string_view bytes, const PixelReading& reading) {
  const codecs::Decoded decoded = codecs::decode(bytes, 0, reading);
  PixelSurvey survey;
  if (decoded.deep && decoded.deep->full_scale != 255)
    survey = {decoded.deep->some_values(kValuesPerFile), decoded.deep->extremes(), decoded.deep->full_scale};
  const Image image = codecs::levels_of(decoded, reading);
  if (image.channels != 4) return survey;
  const int64_t pixels = image.width * image.height;
  int64_t ink = 0;
  int64_t white = 0;
  int64_t black = 0;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    const uint8_t* rgba = image.at(pixel, 0);
    if (rgba[3] < 128) continue;
    const auto [darkest, lightest] = std::minmax({rgba[0], rgba[1], rgba[2]});
    ++ink;
    white += darkest > 255 - kFaint ? 1 : 0;
    black += lightest < kFaint ? 1 : 0;
  }
  survey.is_cut_out = 50 * (pixels - ink) > pixels;
  survey.is_white = survey.is_cut_out && 2 * white > ink;
  survey.is_black = survey.is_cut_out && 2 * black > ink;
  return survey;
}

std::optional<ValueRange> range_for(std::span<const PixelSurvey> files) {
  std::vector<float> values;
  std::optional<ValueRange> extremes;
  double full_scale = 0;
  for (const PixelSurvey& file : files) {
    if (file.deep_values.empty()) continue;
    values.insert(values.end(), file.deep_values.begin(), file.deep_values.end());
    const ValueRange before = extremes.value_or(file.extremes);
    extremes = {std::min(before.low, file.extremes.low), std::max(before.high, file.extremes.high)};
    full_scale = std::max(full_scale, file.full_scale);
  }
  if (!extremes || extremes->low == extremes->high) return std::nullopt;
  std::ranges::sort(values);
  const auto outliers = static_cast<size_t>(kOutlierShare * static_cast<double>(values.size()));
  const ValueRange bulk{values[outliers], values[values.size() - 1 - outliers]};
  const double room = kHeadroom * (bulk.high - bulk.low);
  if (room == 0) return extremes;
  const ValueRange range{std::max(extremes->low, bulk.low - room), std::min(extremes->high, bulk.high + room)};
  const bool fills_the_format = full_scale > 0 && range.high - range.low > 0.75 * full_scale;
  return fills_the_format ? std::nullopt : std::optional(range);
}

AutoOr background_for(std::span<const PixelSurvey> files) {
  const auto cut_outs = std::ranges::count_if(files, &PixelSurvey::is_cut_out);
  const auto are_common = [&](bool PixelSurvey::* kind) { return 20 * std::ranges::count_if(files, kind) > cut_outs; };
  if (!are_common(&PixelSurvey::is_white)) return kAuto;
  return are_common(&PixelSurvey::is_black) ? 128 : 0;
}

bool is_plain(const Image& image) {
  constexpr int kInvisible = 3;
  const std::span<const uint8_t> bytes = image.bytes();
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (std::abs(bytes[i] - bytes[i % image.channels]) > kInvisible) return false;
  }
  return true;
}

}  // namespace vit
