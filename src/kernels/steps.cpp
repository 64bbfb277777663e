#include "kernels/steps.h"

#include <algorithm>

namespace vit::kernels {
namespace {

constexpr int64_t kFewestRows = 48;

bool& untiled() {
  thread_local bool flag = false;
  return flag;
}

}  // namespace

void without_tiles(const std::function<void()>& work) {
  const std::unique_ptr<bool, void (*)(bool*)> reset(&untiled(), [](bool* flag) { *flag = false; });
  *reset = true;
  work();
}

void for_each_tile(int64_t rows, const std::function<void(Range)>& steps) {
  if (untiled() || rows < kFewestRows * available_threads()) {
    steps({0, rows});
  } else {
    parallel_ranges(rows, kMostRows, steps);
  }
}

void for_each_image_group(int64_t images, int64_t tokens, const std::function<void(Range)>& steps) {
  const int64_t threads = available_threads();
  if (untiled() || (images % threads != 0 && images < 6 * threads)) {
    steps({0, images});
  } else {
    parallel_ranges(images, std::max<int64_t>(1, kMostRows / tokens), steps);
  }
}

void by_rows(int64_t rows, const std::function<void(Range)>& step) { parallel_ranges(rows, rows, step); }

Matrix TileSums::part(const Matrix& tile) {
  const std::scoped_lock lock(mutex_);
  std::vector<float>& sums = parts_[tile.data];
  sums.resize(gradients_.size() * width_);
  return dense(sums.data(), std::ssize(gradients_), width_);
}

void TileSums::finish() {
  for (auto& [tile, sums] : parts_) {
    for (size_t i = 0; i < gradients_.size(); ++i) {
      if (gradients_[i] != nullptr) add_column_sums(dense(&sums[i * width_], 1, width_), gradients_[i]);
    }
  }
  parts_.clear();
}

Residual::Residual(const Norm& norm, const Branch& branch, int64_t width)
    : norm_(norm),
      branch_(branch),
      width_(width),
      norm_sums_({norm.weight.grad, norm.bias.grad}, width),
      scale_sums_({branch.layer_scale.grad}, width) {}

void Residual::keep_values(int64_t rows) {
  if (branch_.layer_scale.value != nullptr) values_ = Buffer(Type::f32, rows, width_);
}

void Residual::normalize(const Matrix& x, Range rows, const Matrix& normed) const {
  by_rows(rows.count, [&](Range part) { layer_norm(x.slice(rows).slice(part), norm_, normed.slice(part)); });
}

void Residual::join(const Matrix& x, Range rows, const Matrix& value, const Matrix& y) const {
  by_rows(rows.count, [&](Range part) {
    const Range whole = within(rows, part);
    add_branch(x.slice(whole), value.slice(part), branch_.from(whole.first), y.slice(whole));
  });
}

void Residual::join_backward(const Matrix& dy, Range rows, const Matrix& d_value) {
  by_rows(rows.count, [&](Range part) {
    const Range whole = within(rows, part);
    const Matrix sums = values_ ? scale_sums_.part(dy.slice(whole)) : Matrix();
    add_branch_backward(dy.slice(whole), values_.slice(whole), branch_.from(whole.first), d_value.slice(part), sums);
  });
}

void Residual::normalize_backward(const Matrix& x, Range rows, const Matrix& d_normed, const Matrix& dy,
                                  const Matrix& dx) {
  by_rows(rows.count, [&](Range part) {
    const Range whole = within(rows, part);
    layer_norm_backward(x.slice(whole), norm_, d_normed.slice(part), dy.slice(whole), dx.slice(whole),
                        norm_sums_.part(x.slice(whole)));
  });
}

void Residual::finish_backward() {
  norm_sums_.finish();
  scale_sums_.finish();
}

}  // namespace vit::kernels
