#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/parallel.h"

namespace vit::kernels {

enum class Type : uint8_t { f32, bf16, u8, s8 };

constexpr int64_t size_of(Type type) {
  if (type == Type::f32) return 4;
  return type == Type::bf16 ? 2 : 1;
}

/// A row-major view. It owns nothing.
struct Matrix {
  void* data = nullptr;
  Type type = Type::f32;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t stride = 0;  ///< Elements from one row to the next.

  explicit operator bool() const { return data != nullptr; }

  template <class T = float>
  T* row(int64_t index) const {
    return static_cast<T*>(data) + index * stride;
  }

  /// Parts of an empty view are empty, so optional arguments can be sliced without a test.
  Matrix slice(Range range) const { return {at(range.first * stride), type, range.count, cols, stride}; }
  Matrix columns(Range range) const { return {at(range.first), type, rows, range.count, stride}; }
  Matrix every(int64_t step, int64_t first = 0) const {
    return {at(first * stride), type, rows / step, cols, stride * step};
  }

 private:
  void* at(int64_t offset) const {
    return data != nullptr ? static_cast<std::byte*>(data) + offset * size_of(type) : nullptr;
  }
};

inline Matrix dense(float* data, int64_t rows, int64_t cols) { return {data, Type::f32, rows, cols, cols}; }

/// Throws, with what it got, unless `matrix` has this shape. `what` names the operation and the operand.
void expect_shape(const char* what, const Matrix& matrix, int64_t rows, int64_t cols);

/// Uninitialised, aligned memory from a per-thread pool. A step asks for the same sizes again and again, and what was
/// freed last is still mapped and probably still in cache.
std::shared_ptr<void> allocate(size_t bytes);

/// A matrix with its own memory.
class Buffer : public Matrix {
 public:
  Buffer() = default;

  /// Rows start on cache lines.
  Buffer(Type element, int64_t row_count, int64_t col_count);

  /// Rows follow one another with no gap, as the layers take images and tokens.
  static Buffer dense(Type element, int64_t row_count, int64_t col_count);

  /// These rows if this buffer is kept for the backward pass, else scratch memory of that size.
  Buffer rows_or_scratch(Range range, Type element, int64_t col_count) const;

 private:
  std::shared_ptr<void> memory_;
};

}  // namespace vit::kernels
