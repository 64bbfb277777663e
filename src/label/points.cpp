#include "label/points.h"

#include <algorithm>
#include <cmath>

#include "kernels/matmul.h"

namespace vit {

Points Points::some(std::span<const int64_t> indices) const {
  Points result(std::ssize(indices), width_);
  for (int64_t i = 0; i < result.count_; ++i) std::ranges::copy((*this)[indices[i]], result[i].begin());
  return result;
}

Points Points::columns() const {
  Points result(width_, round_up(count_, kTile));
  parallel_ranges(count_, kTile, [&](Range rows) {
    for (int64_t column = 0; column < width_; ++column) {
      for (int64_t row = rows.first; row < rows.first + rows.count; ++row) result[column][row] = (*this)[row][column];
    }
  });
  return result;
}

std::vector<float> Points::mean() const {
  std::vector<float> sums(width_);
  for (int64_t i = 0; i < count_; ++i) std::ranges::transform(sums, (*this)[i], sums.begin(), std::plus());
  for (float& sum : sums) sum /= static_cast<float>(std::max<int64_t>(1, count_));
  return sums;
}

void Points::subtract(std::span<const float> centre) {
  for (int64_t i = 0; i < count_; ++i) std::ranges::transform((*this)[i], centre, (*this)[i].begin(), std::minus());
}

void Points::normalize() {
  for (int64_t i = 0; i < count_; ++i) {
    const float scale = 1 / std::sqrt(dot((*this)[i], (*this)[i]) + 1e-12F);
    for (float& value : (*this)[i]) value *= scale;
  }
}

float dot(std::span<const float> one, std::span<const float> other) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (size_t i = 0; i < one.size(); ++i) sum += one[i] * other[i];
  return sum;
}

Points dots(const Points& these, const Points& those) {
  constexpr int64_t kTile = Points::kTile;
  const auto tile = [](const Points& points, int64_t first) {
    return kernels::dense(const_cast<float*>(points[first].data()), kTile, points.width());
  };
  Points result(these.count(), those.count());
  const int64_t across = ceil_div(those.count(), kTile);
  parallel_for(ceil_div(these.count(), kTile) * across, [&](int64_t task) {
    const int64_t top = task / across * kTile;
    const int64_t left = task % across * kTile;
    const kernels::Buffer product(kernels::Type::f32, kTile, kTile);
    multiply(tile(these, top), transposed(tile(those, left)), product);
    for (int64_t row = 0; row < kTile; ++row)
      std::copy_n(product.row(row), std::min(kTile, those.count() - left), &result[top + row][left]);
  });
  return result;
}

}  // namespace vit
