#pragma once

#include <memory>

#include "kernels/matrix.h"

// Matrix products through oneDNN, each on the calling thread alone: callers share out tiles that fit one core's cache.

namespace vit::kernels {

struct Operand {
  Operand(const Matrix& view) : matrix(view) {}  // NOLINT(google-explicit-constructor)
  Matrix matrix;
  bool transposed = false;
  /// A stack of `count` such matrices, `step` elements apart. All operands of a product have the same count.
  int64_t count = 1;
  int64_t step = 0;

  Matrix at(int64_t index) const { return matrix.columns({index * step, matrix.cols}); }
  int64_t rows() const { return transposed ? matrix.cols : matrix.rows; }
  int64_t cols() const { return transposed ? matrix.rows : matrix.cols; }
};

inline Operand transposed(Operand operand) {
  operand.transposed = !operand.transposed;
  return operand;
}

inline Operand stacked(Operand first, int64_t count, int64_t step) {
  first.count = count;
  first.step = count > 1 ? step : 0;
  return first;
}

/// c = a b.
void multiply(const Operand& a, const Operand& b, const Operand& c);

/// c += a b.
void multiply_add(const Operand& a, const Operand& b, const Operand& c);

/// A right-hand side, converted and laid out as the product kernel reads it.
class PackedMatrix {
 public:
  /// Reuses the memory if the shape is the same as before.
  void pack(const Operand& b, Type type);

  /// c = a b + bias; `bias` may be null.
  void multiply(const Matrix& a, const float* bias, const Matrix& c) const;

 private:
  struct Layout;
  std::shared_ptr<const Layout> layout_;
  std::shared_ptr<void> memory_;
};

}  // namespace vit::kernels
