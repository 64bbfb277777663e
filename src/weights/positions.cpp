#include "weights/positions.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "image/filter.h"

namespace vit {
namespace {

/// The grid that `count` positions form, if they do.
std::optional<Size> grid_of(int64_t count, const ModelSettings& settings, SizeOrAuto trained_size) {
  const Size grid = trained_size.value_or(0).is_square() ? Size(std::llround(std::sqrt(std::max<int64_t>(1, count))))
                                                         : *trained_size / settings.patch_size;
  return grid.area() == count ? std::optional(grid) : std::nullopt;
}

[[noreturn]] void refuse_positions(int64_t count, SizeOrAuto trained_size) {
  if (trained_size.value_or(0).is_square()) fail("its {} positions do not form a square grid", count);
  fail("its {} positions do not fit an input of {}", count, *trained_size);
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

/// [outer, to, inner] to the [outer, from, inner] that resized() turns into it, by Kaczmarz's method: each line in turn
/// is made right. The windows of a longer axis overlap little, so that converges fast.
Array before_resizing(const Array& lines, int64_t from, PositionResize method) {
  constexpr int kSweeps = 100;
  const int64_t to = lines.size(1);
  const int64_t inner = lines.size(2);
  std::vector<float> result(lines.size(0) * from * inner);
  for (int64_t turn = 0; turn < kSweeps * to; ++turn) {
    const Window window = window_of(turn % to, from, to, method);
    std::map<int64_t, double> taps;
    for (int64_t tap = 0; tap < std::ssize(window.weights); ++tap)
      taps[std::clamp<int64_t>(window.first + tap, 0, from - 1)] += window.weights[tap];
    double norm = 0;
    for (const auto& [line, weight] : taps) norm += weight * weight;
    for (int64_t i = 0; i < lines.size(0) * inner; ++i) {
      float* column = &result[i / inner * from * inner + i % inner];
      double gap = lines.floats()[(i / inner * to + turn % to) * inner + i % inner];
      for (const auto& [line, weight] : taps) gap -= weight * column[line * inner];
      for (const auto& [line, weight] : taps) column[line * inner] += static_cast<float>(weight * gap / norm);
    }
  }
  return {{lines.size(0), from, inner}, std::move(result)};
}

/// `resize` takes one axis at a time, as resized() does.
Arrays with_grid(Arrays weights, const ModelSettings& settings, Size from, Size to,
                 Array (*resize)(const Array&, int64_t, PositionResize)) {
  if (from == to) return weights;
  const Array positions = weights.at("pos_embed");
  const int64_t leading = leading_positions(settings);
  const int64_t width = positions.size(2);
  Array grid = positions.slice(1, leading, positions.size(1)).reshaped({from.height, from.width, width});
  grid = resize(grid, to.width, settings.position_resize).reshaped({1, from.height, to.width * width});
  grid = resize(grid, to.height, settings.position_resize).reshaped({1, to.area(), width});
  weights["pos_embed"] = concatenate({positions.slice(1, 0, leading), grid}, 1);
  return weights;
}

}  // namespace

Array required(const Arrays& weights, const std::string& name, int64_t dimensions) {
  const auto found = weights.find(name);
  if (found == weights.end() || found->second.dimensions() != dimensions) {
    fail("it is not a ViT of a supported family: it has no {}-dimensional `{}`", dimensions, name);
  }
  return found->second;
}

void align_positions(Arrays& weights, const ModelSettings& settings, SizeOrAuto trained_size) {
  const Array positions = required(weights, "pos_embed", 3);
  const int64_t all_leading = settings.leading_tokens();
  for (const int64_t leading : {all_leading, all_leading - settings.registers, int64_t{0}}) {
    if (!grid_of(positions.size(1) - leading, settings, trained_size)) continue;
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
  refuse_positions(positions.size(1), trained_size);
}

Size grid_of_positions(const Arrays& weights, const ModelSettings& settings, SizeOrAuto trained_size) {
  const int64_t rows = required(weights, "pos_embed", 3).size(1);
  if (const auto grid = grid_of(rows - leading_positions(settings), settings, trained_size)) return *grid;
  refuse_positions(rows, trained_size);
}

Arrays with_fitted_positions(Arrays weights, const ModelSettings& settings, SizeOrAuto trained_size) {
  const Size from = grid_of_positions(weights, settings, trained_size);
  return with_grid(std::move(weights), settings, from, *settings.image_size / settings.patch_size, resized);
}

Arrays with_square_positions(Arrays weights, const ModelSettings& settings) {
  const Size grid = *settings.image_size / settings.patch_size;
  return with_grid(std::move(weights), settings, grid, std::max(grid.height, grid.width), before_resizing);
}

}  // namespace vit
