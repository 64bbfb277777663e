#include "kernels/linear.h"

#include <algorithm>

#include "kernels/outer_products.h"

namespace vit::kernels {
namespace {

/// Tiles of this side keep both operands and the result in a 1 MiB cache.
constexpr int64_t kTileSide = 384;
constexpr int64_t kColumnUnit = 64;  // Four vectors: the width of oneDNN's inner kernel.
constexpr int64_t kRowUnit = 16;
constexpr int64_t kChunkRows = 448;

/// As part_of, with cuts at multiples of `unit`.
Range aligned_part(int64_t total, int64_t unit, int64_t parts, int64_t index) {
  const Range units = part_of(ceil_div(total, unit), parts, index);
  const int64_t first = units.first * unit;
  return {first, std::min(units.count * unit, total - first)};
}

struct Grid {
  int64_t down;
  int64_t across;
};

/// Cuts the longer side of the tiles until they share out evenly.
Grid gradient_grid(int64_t rows, int64_t cols) {
  const int64_t threads = available_threads();
  Grid grid{ceil_div(rows, kTileSide), ceil_div(cols, kTileSide)};
  while (grid.down * grid.across % threads != 0 && grid.down * grid.across < 6 * threads) {
    if (cols / grid.across > rows / grid.down && grid.across < cols / kColumnUnit) {
      ++grid.across;
    } else if (grid.down < rows / kRowUnit) {
      ++grid.down;
    } else {
      break;
    }
  }
  return grid;
}

}  // namespace

void PackedWeights::pack(const Operand& weights, Type type) {
  const int64_t width = weights.cols();
  // The count does not depend on who calls, so that neither do the results.
  const int64_t count = std::min(ceil_div(width, kColumnUnit), round_up(ceil_div(width, kTileSide), thread_count()));
  columns_.resize(count);
  panels_.resize(count);
  parallel_for(count, [&](int64_t i) {
    const Range part = columns_[i] = aligned_part(width, kColumnUnit, count, i);
    panels_[i].pack(weights.transposed ? transposed(weights.matrix.slice(part)) : weights.matrix.columns(part), type);
  });
}

void PackedWeights::for_each_tile(int64_t rows,
                                  const std::function<void(const PackedMatrix&, Range, Range)>& task) const {
  const auto panels = std::ssize(panels_);
  const int64_t bands = std::clamp<int64_t>(available_threads() / panels, 1, ceil_div(rows, kRowUnit));
  parallel_for(panels * bands,
               [&](int64_t i) { task(panels_[i % panels], part_of(rows, bands, i / panels), columns_[i % panels]); });
}

void PackedWeights::multiply(const Matrix& in, const float* bias, const Matrix& out) const {
  for_each_tile(in.rows, [&](const PackedMatrix& panel, Range rows, Range columns) {
    panel.multiply(in.slice(rows), bias != nullptr ? bias + columns.first : nullptr, out.slice(rows).columns(columns));
  });
}

void Linear::add_gradients(const Matrix& in, const Matrix& d_out) const {
  if (!weight_grad) return;
  const Grid grid = gradient_grid(weight.rows, weight.cols);
  // Narrow tiles take more rows at a time, up to the same bytes.
  const int64_t breadth = ceil_div(weight.rows, grid.down) + ceil_div(weight.cols, grid.across);
  const int64_t chunks = ceil_div(in.rows, kChunkRows * std::max<int64_t>(1, kTileSide / breadth));
  parallel_for(grid.down * grid.across, [&](int64_t task) {
    const Range outputs = aligned_part(weight.rows, kRowUnit, grid.down, task / grid.across);
    const Range inputs = aligned_part(weight.cols, kColumnUnit, grid.across, task % grid.across);
    const Matrix gradient = weight_grad.slice(outputs).columns(inputs);
    float* bias_grad = bias.grad != nullptr && inputs.first == 0 ? bias.grad + outputs.first : nullptr;
    if (has_outer_products(in.type)) {
      sum_outer_products(d_out.columns(outputs), in.columns(inputs), gradient, true, bias_grad);
      return;
    }
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      const Range rows = aligned_part(in.rows, 2, chunks, chunk);  // bf16 is multiplied in pairs of rows.
      const Matrix d_part = d_out.slice(rows).columns(outputs);
      if (bias_grad != nullptr) add_column_sums(d_part, bias_grad);
      multiply_add(transposed(d_part), in.slice(rows).columns(inputs), gradient);
    }
  });
}

}  // namespace vit::kernels
