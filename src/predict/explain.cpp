// A patch's evidence is how far the task's evidence would fall, to first order, if its token were replaced by the
// picture's mean token before one of the last blocks. Earlier tokens give noisier maps, at more cost.

#include "predict/explain.h"

#include <cmath>

#include "image/encode.h"
#include "kernels/rows.h"
#include "runtime/slopes.h"

namespace vit {
namespace {

constexpr int64_t kPictureSide = 640;

void add_evidence(const TokenSlopes& block, const Layout& layout, std::vector<float>& heat) {
  const kernels::Matrix tokens = block.tokens.slice({layout.leading, layout.patches});
  const kernels::Matrix slopes = block.slopes.slice({layout.leading, layout.patches});
  std::vector<float> mean(tokens.cols);
  kernels::add_column_sums(tokens, mean.data());
  for (float& sum : mean) sum /= static_cast<float>(layout.patches);
  for (int64_t patch = 0; patch < layout.patches; ++patch) {
    float fall = 0;
    for (int64_t i = 0; i < tokens.cols; ++i) fall += (tokens.row(patch)[i] - mean[i]) * slopes.row(patch)[i];
    heat[patch] += std::max(fall, 0.0F);
  }
}

/// A ViT gathers what it has found in a few background tokens. Blurring the roots keeps those from outshining a region.
std::vector<float> smoothed(const std::vector<float>& heat, const Layout& layout) {
  const auto root = [&](int64_t row, int64_t column) { return std::sqrt(heat[row * layout.columns + column]); };
  std::vector<float> result;
  for (int64_t patch = 0; patch < layout.patches; ++patch) {
    const int64_t row = patch / layout.columns;
    const int64_t column = patch % layout.columns;
    float around = 0;
    float count = 0;
    for (int64_t y = std::max<int64_t>(0, row - 1); y < std::min(layout.rows, row + 2); ++y) {
      for (int64_t x = std::max<int64_t>(0, column - 1); x < std::min(layout.columns, column + 2); ++x, ++count)
        around += root(y, x);
    }
    result.push_back(std::pow(root(row, column) + around / count, 2.0F));
  }
  return result;
}

}  // namespace

Evidence find_evidence(const Predictor& predictor, const Image& picture, int64_t index) {
  const Layout& layout = predictor.network().architecture().layout();
  const auto differentiate = [&](std::span<const float> outputs) {
    return predictor.task().evidence_slopes(outputs, predictor.calibration(), index);
  };
  std::vector<float> heat(layout.patches);
  for (const TokenSlopes& block :
       token_slopes(predictor.network(), predictor.preprocessor().from_rgb(picture), differentiate))
    add_evidence(block, layout, heat);
  heat = smoothed(heat, layout);
  const float hottest = std::max(std::ranges::max(heat), 1e-30F);
  for (float& value : heat) value /= hottest;
  return {shrunk_to(picture, kPictureSide), predictor.preprocessor().view_of(picture), layout.rows, layout.columns,
          heat};
}

}  // namespace vit
