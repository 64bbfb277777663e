#pragma once

#include <map>
#include <mutex>

#include "kernels/rows.h"

// How the layers share their work out among threads.
//
// A layer is a chain of steps over a matrix with one row for each token: a norm, a product, an activation, another
// product. If each step went over the whole matrix before the next began, every step would fetch its input from the
// last cache or from memory, and every thread would wait for the slowest at the end of each. So the rows are cut into
// *tiles* of a few hundred, and a thread takes one tile through the whole chain while it lies in that core's own cache.
// Only the weights are fetched again for each tile, which is why a tile is not smaller.
//
// One picture has too few rows to give each thread a tile. Then the whole matrix is one tile, and the steps run in turn
// on the calling thread, each spreading itself over all threads: a product by panels of the weights' columns
// (PackedWeights::for_each_tile), so that each core reads only its share of the weights, and a row-by-row step by rows.
//
// Both ways are the same code, because of one rule in base/parallel.h: a parallel loop inside another runs in place.
// Every step is written as if it had all the threads. Whichever level first has enough work to share takes them, and
// the levels inside it become plain loops. From the outside in, the levels are:
//
//   groups of pictures     runtime/extract.cpp, when predicting: from the file to the answer on one thread
//   for_each_image_group   attention, which mixes an image's tokens and so needs whole images
//   for_each_tile          chains of steps that treat each token by itself
//   by_rows, panels, heads one step
//
// Gradients of weights sum over all rows, so tiles of rows cannot own them. A backward pass therefore has two halves.
// The first goes tile by tile, as above, and leaves each product's input and output gradient in whole matrices. In the
// second (Linear::add_gradients), each thread owns a tile *of the weight's gradient* and sums every row into it. No
// thread needs a copy of a gradient, and nothing is left to add up. Gradients of vectors, such as a norm's, are too
// small to share out so: each tile of rows sums its own, and TileSums adds those in the order of the rows.
//
// How a matrix is cut depends on its size and on the number of threads, and never on which thread comes first. So a
// result repeats bit for bit on the same number of threads, and differs by rounding on another.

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
