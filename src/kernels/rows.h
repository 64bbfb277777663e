#pragma once

#include <span>

#include "config/settings.h"
#include "kernels/matrix.h"

// Vector kernels that work row by row on one thread. "Compute" matrices are fp32 or bf16; all others are fp32.

namespace vit::kernels {

/// A learned vector. `grad` is null when nothing is being trained.
struct Parameter {
  const float* value = nullptr;
  float* grad = nullptr;
};

struct Norm {
  Parameter weight;
  Parameter bias;
  float eps = 0;
};

/// A mask that is never stored: each element's fate is a hash of its row's key and its column.
struct Dropout {
  float rate = 0;
  const uint32_t* row_keys = nullptr;

  Dropout from(int64_t row) const { return {rate, rate > 0 ? row_keys + row : nullptr}; }
};

/// What happens to a branch before it joins the residual stream.
struct Branch {
  Dropout dropout;
  Parameter layer_scale;
  const float* row_scale = nullptr;  ///< Stochastic depth; may be null.

  Branch from(int64_t row) const {
    return {dropout.from(row), layer_scale, row_scale != nullptr ? row_scale + row : nullptr};
  }
};

/// out (compute) = LayerNorm(x).
void layer_norm(const Matrix& x, const Norm& norm, const Matrix& out);

/// dx = d_residual (optional; may be dx) + the gradient through the norm. Adds the weight's and the bias's gradients
/// to rows 0 and 1 of `sums`.
void layer_norm_backward(const Matrix& x, const Norm& norm, const Matrix& d_out, const Matrix& d_residual,
                         const Matrix& dx, const Matrix& sums);

/// The norm without its weight and bias: units (compute), and the inverse deviation of each row.
void standardize(const Matrix& x, float eps, const Matrix& units, float* inverse_deviations);

/// dx from d_units, with what standardize gave in place of x.
void standardize_backward(const Matrix& units, const float* inverse_deviations, const Matrix& d_units,
                          const Matrix& dx);

/// out = dropout(activation(pre)), both compute; `out` may be `pre`.
void activate(const Matrix& pre, Activation activation, const Dropout& dropout, const Matrix& out);

/// Turns `grad` from the output's gradient into `pre`'s, and overwrites `pre` with the output, which the next layer's
/// weight gradient needs.
void activate_backward(const Matrix& pre, Activation activation, const Dropout& dropout, const Matrix& grad);

/// y = x + branch(value). `x` is optional, and `y` may be `value`.
void add_branch(const Matrix& x, const Matrix& value, const Branch& branch, const Matrix& y);

/// d_value (compute) from dy. With a layer scale, adds its gradient to `sums`, for which it reads `value`.
void add_branch_backward(const Matrix& dy, const Matrix& value, const Branch& branch, const Matrix& d_value,
                         const Matrix& sums);

/// weights (compute) = softmax(scale * scores). Overwrites `scores`.
void softmax(const Matrix& scores, float scale, const Matrix& weights);

/// d_scores (compute) from d_weights.
void softmax_backward(const Matrix& weights, const Matrix& d_weights, float scale, const Matrix& d_scores);

/// out = dropout(in), which with no dropout is a conversion. Either may be fp32 or bf16.
void copy(const Matrix& in, const Matrix& out, const Dropout& dropout = {});

/// sums[column] += the sum of that column of `matrix` (compute).
void add_column_sums(const Matrix& matrix, float* sums);

/// sums[row] = the sum of that row of `matrix` (compute).
void row_sums(const Matrix& matrix, float* sums);

/// out (compute) = pixels (u8) * scale + shift, with one scale and shift per column.
void normalize_pixels(const Matrix& pixels, const float* scale, const float* shift, const Matrix& out);

struct AdamStep {
  float shrink;  ///< What weight decay leaves of the weight.
  float rate;    ///< With the first moment's bias correction.
  float beta1;
  float beta2;
  float second_correction;
  float eps;
};

/// One AdamW step on `count` weights, which also clears their gradients.
void adam_update(const AdamStep& step, int64_t count, float* weight, float* grad, float* first, float* second);

/// extents[column] = the largest of itself and that column's distances from centres[column]. `matrix` is compute.
void raise_column_extents(const Matrix& matrix, const float* centres, float* extents);

/// Rounds in (compute) * scale + shift to u8 `levels`. Each row of `ranges` gets its lowest value and its step.
void quantize_inputs(const Matrix& in, const float* scale, const float* shift, const Matrix& levels,
                     const Matrix& ranges);

/// Per output of an int8 product: its weights' step, the sum of their levels, and what to add.
template <class Float>
struct OutputTerms {
  Float* scale;
  Float* sum;
  Float* bias;
};

/// Rounds weight (fp32 or s8) * factors to s8 `levels`. The bias term is the weights' product with `means`.
void quantize_weights(const Matrix& weight, const float* factors, const float* means, float largest_level,
                      const Matrix& levels, const OutputTerms<float>& terms);

/// out (compute) from the products of input levels and weight levels.
void dequantize(const Matrix& sums, const Matrix& ranges, const OutputTerms<const float>& terms, const Matrix& out);

}  // namespace vit::kernels
