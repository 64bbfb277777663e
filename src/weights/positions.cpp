#include "weights/positions.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "image/filter.h"
#include "model/architecture.h"

namespace vit {
namespace {

/// The side of a square of `count`, or 0.
int64_t square_side(int64_t count) {
  const int64_t side = std::llround(std::sqrt(std::max<int64_t>(0, count)));
  return side * side == count ? side : 0;
}

int64_t leading_positions(const ModelSettings& settings) {
  return settings.registers > 0 ? 0 : settings.leading_tokens();
}

/// PyTorch's bicubic without antialiasing: always four samples, with the edge repeated.
Window four_samples_around(double place) {
  const double below = std::floor(place);
  Window window{static_cast<int64_t>(below) - 1};
  for (int i = -1; i <= 2; ++i) window.weights.push_back(cubic(place - below - i, -0.75));
  return window;
}

Window window_of(int64_t index, int64_t from, int64_t to, PositionResize method) {
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  switch (method) {
    case PositionResize::antialiased: {
      Window window;
      place_window(index, scale, from, Interpolation::bicubic, window);
      return window;
    }
    case PositionResize::plain:
      return four_samples_around((static_cast<double>(index) + 0.5) * scale - 0.5);
    case PositionResize::corners:
      return four_samples_around(static_cast<double>(index * (from - 1)) /
                                 static_cast<double>(std::max<int64_t>(1, to - 1)));
  }
  unreachable();
}

/// [outer, from, inner] to [outer, to, inner].
Array resized(const Array& lines, int64_t to, PositionResize method) {
  const int64_t from = lines.size(1);
  const int64_t inner = lines.size(2);
  std::vector<float> result(lines.size(0) * to * inner);
  for (int64_t index = 0; index < to; ++index) {
    const Window window = window_of(index, from, to, method);
    for (int64_t outer = 0; outer < lines.size(0); ++outer) {
      float* sums = &result[(outer * to + index) * inner];
      for (int64_t tap = 0; tap < std::ssize(window.weights); ++tap) {
        const float* line = &lines.row(outer)[std::clamp<int64_t>(window.first + tap, 0, from - 1) * inner];
        const auto weight = static_cast<float>(window.weights[tap]);
        for (int64_t i = 0; i < inner; ++i) sums[i] += weight * line[i];
      }
    }
  }
  return {{lines.size(0), to, inner}, std::move(result)};
}

}  // namespace

Array required(const Arrays& weights, const std::string& name, int64_t dimensions) {
  const auto found = weights.find(name);
  if (found == weights.end() || found->second.dimensions() != dimensions) {
    fail("it is not a ViT of a supported family: it has no {}-dimensional `{}`", dimensions, name);
  }
  return found->second;
}

void align_positions(Arrays& weights, const ModelSettings& settings) {
  const Array positions = required(weights, "pos_embed", 3);
  const int64_t all_leading = settings.leading_tokens();
  for (const int64_t leading : {all_leading, all_leading - settings.registers, int64_t{0}}) {
    if (square_side(positions.size(1) - leading) == 0) continue;
    if (settings.registers == 0) {
      weights["pos_embed"] = pad(positions, 1, all_leading - leading, 0);
      return;
    }
    int64_t row = 0;
    for (const auto* name : {"cls_token", "dist_token", "reg_token"}) {
      if (!weights.contains(name) || row == leading) continue;
      const Array token = required(weights, name, 3);
      weights[name] = token + positions.slice(1, row, row + token.size(1));
      row += token.size(1);
    }
    weights["pos_embed"] = positions.slice(1, leading, positions.size(1));
    return;
  }
  fail("its {} positions do not form a square grid", positions.size(1));
}

int64_t grid_of_positions(const Arrays& weights, const ModelSettings& settings) {
  const int64_t rows = required(weights, "pos_embed", 3).size(1);
  const int64_t grid = square_side(rows - leading_positions(settings));
  if (grid == 0) fail("its {} positions do not form a square grid", rows);
  return grid;
}

Arrays with_fitted_positions(Arrays weights, const ModelSettings& settings) {
  const Layout layout = layout_of(settings);
  const int64_t from = grid_of_positions(weights, settings);
  if (from == layout.rows && from == layout.columns) return weights;
  const Array positions = weights.at("pos_embed");
  const int64_t leading = leading_positions(settings);
  const int64_t width = positions.size(2);
  Array grid = positions.slice(1, leading, positions.size(1)).reshaped({from, from, width});
  grid = resized(grid, layout.columns, settings.position_resize).reshaped({1, from, layout.columns * width});
  grid = resized(grid, layout.rows, settings.position_resize).reshaped({1, layout.patches, width});
  weights["pos_embed"] = concatenate({positions.slice(1, 0, leading), grid}, 1);
  return weights;
}

}  // namespace vit
