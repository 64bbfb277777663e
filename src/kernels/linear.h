#pragma once

#include <vector>

#include "kernels/matmul.h"
#include "kernels/rows.h"

namespace vit::kernels {

/// A weight matrix in a form that is quick to multiply by.
class Weights {
 public:
  virtual ~Weights() = default;

  /// out = in * weights + bias.
  virtual void multiply(const Matrix& in, const float* bias, const Matrix& out) const = 0;
};

/// Packed column panels, which threads can pack and multiply apart.
class PackedWeights : public Weights {
 public:
  void pack(const Operand& weights, Type type);
  void multiply(const Matrix& in, const float* bias, const Matrix& out) const override;

  /// Calls task(panel, rows, columns) for tiles that cover a product of so many rows.
  void for_each_tile(int64_t rows, const std::function<void(const PackedMatrix&, Range, Range)>& task) const;

 private:
  std::vector<Range> columns_;
  std::vector<PackedMatrix> panels_;
};

/// out = in * weight^T + bias. Each step uses all threads, or one inside a parallel task.
struct Linear {
  Matrix weight;       ///< [out, in], fp32. Where only the packed forms are read, it may have no data.
  Matrix weight_grad;  ///< Empty if the weight is not being trained.
  Parameter bias;
  const Weights* for_forward = nullptr;
  const Weights* for_backward = nullptr;

  void forward(const Matrix& in, const Matrix& out) const { for_forward->multiply(in, bias.value, out); }
  void backward(const Matrix& d_out, const Matrix& d_in) const { for_backward->multiply(d_out, nullptr, d_in); }

  /// Adds to the weight's and the bias's gradients. Each thread owns a tile of the gradient, so there are no buffers
  /// per thread and nothing to reduce, however many cores there are.
  void add_gradients(const Matrix& in, const Matrix& d_out) const;
};

}  // namespace vit::kernels
