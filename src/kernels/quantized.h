#pragma once

#include <optional>

#include "kernels/linear.h"

namespace vit::kernels {

/// Weights for int8 products: one scale per output for the weights, and one range per row for the input, found as it
/// arrives. The first multiply() also calibrates, so it must come alone, with a typical input.
class QuantizedWeights : public Weights {
 public:
  /// `weight` is fp32 [out, in], and must outlive the first multiply().
  explicit QuantizedWeights(const Matrix& weight) : weight_(weight) {}

  void multiply(const Matrix& in, const float* bias, const Matrix& out) const override;

 private:
  /// Where int8 would lose too much, only `packed` is set, in the input's precision.
  struct Form {
    PackedWeights packed;
    // One row each. Buffers are aligned, and a load across cache lines would count twice.
    Buffer input_scale;  // Per input: x' = x * scale + shift.
    Buffer input_shift;
    Buffer weight_scale;  // Per output.
    Buffer weight_sum;
    Buffer bias;
  };

  Form calibrate(const Matrix& in, const float* bias) const;
  Form quantize(const Matrix& in, const float* bias) const;
  static void multiply_int8(const Form& form, const Matrix& in, const Matrix& out);

  Matrix weight_;
  mutable std::optional<Form> form_;
};

}  // namespace vit::kernels
