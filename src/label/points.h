#pragma once

#include <span>
#include <vector>

#include "base/parallel.h"

namespace vit {

/// Vectors of one length, such as photos' features.
class Points {
 public:
  /// Storage is whole tiles of this many, so that products have few shapes however many photos there are.
  static constexpr int64_t kTile = 128;

  Points() = default;
  /// Zeros.
  Points(int64_t count, int64_t width) : count_(count), width_(width), values_(round_up(count, kTile) * width) {}

  int64_t count() const { return count_; }
  int64_t width() const { return width_; }
  std::span<float> operator[](int64_t index) { return std::span(values_).subspan(index * width_, width_); }
  std::span<const float> operator[](int64_t index) const { return std::span(values_).subspan(index * width_, width_); }

  Points some(std::span<const int64_t> indices) const;
  /// Each is padded with zeros to whole tiles.
  Points columns() const;
  std::vector<float> mean() const;
  void subtract(std::span<const float> centre);
  void normalize();

 private:
  int64_t count_ = 0;
  int64_t width_ = 0;
  std::vector<float> values_;
};

float dot(std::span<const float> one, std::span<const float> other);

/// For each of `these`, its dot product with each of `those`.
Points dots(const Points& these, const Points& those);

}  // namespace vit
