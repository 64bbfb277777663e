// A few channels of a ViT's activations are far larger than the rest, whatever the image, and would take up a row's
// whole range. So each channel is centred, with the mean folded into the bias, and half of its excess size (in the
// logarithm) is moved into the weights, as in SmoothQuant (Xiao et al., 2023).

#include "kernels/quantized.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu.h"
#include "kernels/steps.h"

namespace vit::kernels {
namespace {

/// The relative error above which a layer is not quantised.
constexpr double kMostError = 0.015;
constexpr int64_t kTrialRows = 16;
constexpr float kMassiveRow = 2.4F;

float median(std::vector<float> values) {
  std::ranges::nth_element(values, values.begin() + std::ssize(values) / 2);
  return values[values.size() / 2];
}

std::vector<float> column_means(const Matrix& matrix) {
  std::vector<float> means(matrix.cols);
  add_column_sums(matrix, means.data());
  for (float& mean : means) mean /= static_cast<float>(matrix.rows);
  return means;
}

/// The largest distance from `centres` in each column, but at least the median of those: one image cannot show that a
/// channel is always small.
std::vector<float> column_sizes(const Matrix& matrix, const std::vector<float>& centres) {
  std::vector<float> sizes(matrix.cols);
  by_rows(matrix.cols,
          [&](Range part) { raise_column_extents(matrix.columns(part), &centres[part.first], &sizes[part.first]); });
  const float least = std::max(median(sizes), 1e-6F);
  for (float& size : sizes) size = std::max(size, least);
  return sizes;
}

/// Some models blow a few tokens up a hundredfold in one layer, and attend to them ever after.
bool has_massive_rows(const Matrix& in) {
  std::vector<float> sizes(in.rows);
  for (int64_t r = 0; r < in.rows; ++r) {
    sizes[r] = std::sqrt(std::transform_reduce(in.row(r), in.row(r) + in.cols, in.row(r), 0.0F));
  }
  return std::ranges::max(sizes) > kMassiveRow * median(sizes);
}

/// The worst row's. The class token's output can be far smaller than the patches', and it is the one that counts.
double relative_error(const Matrix& actual, const Matrix& expected, const float* bias) {
  double worst = 0;
  for (int64_t r = 0; r < expected.rows; ++r) {
    double error = 0;
    double size = 1e-30;
    for (int64_t c = 0; c < expected.cols; ++c) {
      const double exact = expected.row(r)[c] + (bias != nullptr ? bias[c] : 0);
      error += std::pow(actual.row(r)[c] - exact, 2);
      size += exact * exact;
    }
    worst = std::max(worst, error / size);
  }
  return std::sqrt(worst);
}

}  // namespace

void QuantizedWeights::multiply(const Matrix& in, const float* bias, const Matrix& out) const {
  if (!form_) form_ = calibrate(in, bias);
  if (!form_->weight_scale) {
    form_->packed.multiply(in, bias, out);
  } else {
    multiply_int8(*form_, in, out);
  }
}

void QuantizedWeights::multiply_int8(const Form& form, const Matrix& in, const Matrix& out) {
  const Buffer levels(Type::u8, in.rows, in.cols);
  const Buffer ranges(Type::f32, in.rows, 2);
  by_rows(in.rows, [&](Range rows) {
    quantize_inputs(in.slice(rows), form.input_scale.row(0), form.input_shift.row(0), levels.slice(rows),
                    ranges.slice(rows));
  });
  form.packed.for_each_tile(in.rows, [&](const PackedMatrix& panel, Range rows, Range columns) {
    const Buffer sums(Type::f32, rows.count, columns.count);
    panel.multiply(levels.slice(rows), nullptr, sums);
    dequantize(sums, ranges.slice(rows),
               {form.weight_scale.row(0) + columns.first, form.weight_sum.row(0) + columns.first,
                form.bias.row(0) + columns.first},
               out.slice(rows).columns(columns));
  });
}

QuantizedWeights::Form QuantizedWeights::quantize(const Matrix& in, const float* bias) const {
  const auto means = column_means(in);
  const auto input_sizes = column_sizes(in, means);
  const auto weight_sizes = column_sizes(weight_, std::vector<float>(in.cols));
  Form form;
  for (Buffer* per_input : {&form.input_scale, &form.input_shift}) *per_input = Buffer(Type::f32, 1, in.cols);
  std::vector<float> moved;
  for (int64_t i = 0; i < in.cols; ++i) {
    moved.push_back(std::sqrt(input_sizes[i] / weight_sizes[i]));
    form.input_scale.row(0)[i] = 1 / moved[i];
    form.input_shift.row(0)[i] = -means[i] / moved[i];
  }
  for (Buffer* per_output : {&form.weight_scale, &form.weight_sum, &form.bias})
    *per_output = Buffer(Type::f32, 1, weight_.rows);
  const Buffer levels(Type::s8, weight_.rows, weight_.cols);
  // Without VNNI, pairs of products are summed in 16 bits, which full-range weights would overflow.
  const float largest_level = has_exact_int8() ? 127 : 63;
  by_rows(weight_.rows, [&](Range rows) {
    quantize_weights(
        weight_.slice(rows), moved.data(), means.data(), largest_level, levels.slice(rows),
        {form.weight_scale.row(0) + rows.first, form.weight_sum.row(0) + rows.first, form.bias.row(0) + rows.first});
  });
  if (bias != nullptr) add_column_sums(dense(const_cast<float*>(bias), 1, weight_.rows), form.bias.row(0));
  form.packed.pack(transposed(levels), Type::s8);
  return form;
}

QuantizedWeights::Form QuantizedWeights::calibrate(const Matrix& in, const float* bias) const {
  const Buffer typical(Type::f32, in.rows, in.cols);
  copy(in, typical);
  if (typical.rows >= kTrialRows && !has_massive_rows(typical)) {  // Fewer rows tell too little, and gain little.
    Form form = quantize(typical, bias);
    const Matrix trial = typical.every(typical.rows / kTrialRows);
    const Buffer expected(Type::f32, trial.rows, weight_.rows);
    const Buffer actual(Type::f32, trial.rows, weight_.rows);
    by_rows(weight_.rows,
            [&](Range part) { kernels::multiply(trial, transposed(weight_.slice(part)), expected.columns(part)); });
    multiply_int8(form, trial, actual);
    if (relative_error(actual, expected, bias) <= kMostError) return form;
  }
  Form unquantized;
  unquantized.packed.pack(transposed(weight_), in.type);
  return unquantized;
}

}  // namespace vit::kernels
