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

class QuantizedWeights : public Weights {
 public:
  /// `in` is fp32.
  QuantizedWeights(const Matrix& weight, const float* bias, const Matrix& in);

  /// The bias is the constructor's, which is folded into the output's terms.
  void multiply(const Matrix& in, const float* bias, const Matrix& out) const override;

 private:
  PackedWeights packed_;
  // One row each. Buffers are aligned, and a load across cache lines would count twice.
  Buffer input_scale_;  // Per input: x' = x * scale + shift.
  Buffer input_shift_;
  Buffer weight_scale_;  // Per output.
  Buffer weight_sum_;
  Buffer bias_;
};

void QuantizedWeights::multiply(const Matrix& in, const float* /*bias*/, const Matrix& out) const {
  const Buffer levels(Type::u8, in.rows, in.cols);
  const Buffer ranges(Type::f32, in.rows, 2);
  by_rows(in.rows, [&](Range rows) {
    quantize_inputs(in.slice(rows), input_scale_.row(0), input_shift_.row(0), levels.slice(rows), ranges.slice(rows));
  });
  packed_.for_each_tile(in.rows, [&](const PackedMatrix& panel, Range rows, Range columns) {
    const Buffer sums(Type::f32, rows.count, columns.count);
    panel.multiply(levels.slice(rows), nullptr, sums);
    dequantize(sums, ranges.slice(rows),
               {weight_scale_.row(0) + columns.first, weight_sum_.row(0) + columns.first, bias_.row(0) + columns.first},
               out.slice(rows).columns(columns));
  });
}

QuantizedWeights::QuantizedWeights(const Matrix& weight, const float* bias, const Matrix& in) {
  const auto means = column_means(in);
  const auto input_sizes = column_sizes(in, means);
  const auto weight_sizes = column_sizes(weight, std::vector<float>(in.cols));
  for (Buffer* per_input : {&input_scale_, &input_shift_}) *per_input = Buffer(Type::f32, 1, in.cols);
  std::vector<float> moved;
  for (int64_t i = 0; i < in.cols; ++i) {
    moved.push_back(std::sqrt(input_sizes[i] / weight_sizes[i]));
    input_scale_.row(0)[i] = 1 / moved[i];
    input_shift_.row(0)[i] = -means[i] / moved[i];
  }
  for (Buffer* per_output : {&weight_scale_, &weight_sum_, &bias_}) *per_output = Buffer(Type::f32, 1, weight.rows);
  const Buffer levels(Type::s8, weight.rows, weight.cols);
  // Without VNNI, pairs of products are summed in 16 bits, which full-range weights would overflow.
  const float largest_level = has_exact_int8() ? 127 : 63;
  by_rows(weight.rows, [&](Range rows) {
    quantize_weights(weight.slice(rows), moved.data(), means.data(), largest_level, levels.slice(rows),
                     {weight_scale_.row(0) + rows.first, weight_sum_.row(0) + rows.first, bias_.row(0) + rows.first});
  });
  if (bias != nullptr) add_column_sums(dense(const_cast<float*>(bias), 1, weight.rows), bias_.row(0));
  packed_.pack(transposed(levels), Type::s8);
}

}  // namespace

std::unique_ptr<Weights> quantize(const Matrix& weight, const float* bias, const Matrix& typical_input) {
  const Buffer typical(Type::f32, typical_input.rows, typical_input.cols);
  copy(typical_input, typical);
  const bool tells_too_little = typical.rows < kTrialRows;  // So few rows would gain little, too.
  if (tells_too_little || has_massive_rows(typical)) return nullptr;

  auto quantized = std::make_unique<QuantizedWeights>(weight, bias, typical);
  const Matrix trial = typical.every(typical.rows / kTrialRows);
  const Buffer expected(Type::f32, trial.rows, weight.rows);
  const Buffer actual(Type::f32, trial.rows, weight.rows);
  by_rows(weight.rows, [&](Range part) { multiply(trial, transposed(weight.slice(part)), expected.columns(part)); });
  quantized->multiply(trial, bias, actual);
  if (relative_error(actual, expected, bias) > kMostError) return nullptr;
  return quantized;
}

}  // namespace vit::kernels
