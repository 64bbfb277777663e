#pragma once

#include <map>
#include <mutex>

#include "kernels/rows.h"

// How the layers share work out. With enough rows, each thread takes a tile through every step while it is in that
// core's cache. With few, the tile is everything and each step spreads over the threads itself.

namespace vit::kernels {

/// Enough rows to repay reading the weights, and few enough to stay in cache.
constexpr int64_t kMostRows = 272;

void for_each_tile(int64_t rows, const std::function<void(Range)>& steps);

/// Runs `work` with every matrix as one tile, so that each product sees all of its input at once.
void without_tiles(const std::function<void()>& work);

/// As for_each_tile, over whole images, for steps that mix an image's tokens.
void for_each_image_group(int64_t images, int64_t tokens, const std::function<void(Range)>& steps);

/// One row-by-row step.
void by_rows(int64_t rows, const std::function<void(Range)>& step);

/// Gradients of vectors, summed per tile and then in row order, so that timing cannot change the result.
class TileSums {
 public:
  TileSums(std::vector<float*> gradients, int64_t width) : gradients_(std::move(gradients)), width_(width) {}

  /// Zeros, one row per gradient, for the rows that `tile` views.
  Matrix part(const Matrix& tile);

  /// Adds the parts to the gradients.
  void finish();

 private:
  std::vector<float*> gradients_;
  int64_t width_;
  std::mutex mutex_;
  std::map<const void*, std::vector<float>> parts_;
};

/// The ends of a pre-norm residual layer, y = x + branch(f(norm(x))), which attention and the MLP share.
class Residual {
 public:
  Residual(const Norm& norm, const Branch& branch, int64_t width);

  /// Only a layer scale's gradient needs f's output again.
  void keep_values(int64_t rows);

  /// `x` and `dy` are whole matrices, and `rows` the tile to work on; the other views are that tile's alone.
  void normalize(const Matrix& x, Range rows, const Matrix& normed) const;
  Buffer value_buffer(Range rows) const { return values_.rows_or_scratch(rows, Type::f32, width_); }
  void join(const Matrix& x, Range rows, const Matrix& value, const Matrix& y) const;

  void join_backward(const Matrix& dy, Range rows, const Matrix& d_value);
  /// dx = dy (optional) + the gradient through the norm.
  void normalize_backward(const Matrix& x, Range rows, const Matrix& d_normed, const Matrix& dy, const Matrix& dx);
  void finish_backward();

 private:
  Norm norm_;
  Branch branch_;
  int64_t width_;
  Buffer values_;
  TileSums norm_sums_;
  TileSums scale_sums_;
};

}  // namespace vit::kernels
