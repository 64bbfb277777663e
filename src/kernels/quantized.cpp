// A few channels of a ViT's activations are far larger than the rest, whatever the image, and would take up a row's
// whole range. So each channel is centred, with the mean folded into the bias, and half of its excess size (in the
// logarithm) is moved into the weights, as in SmoothQuant (Xiao et al., 2023).

#include "kernels/quantized.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "kernels/cpu.h"
#include "kernels/steps.h"

namespace vit::kernels {
namespace {

/// The relative error above which a layer is not quantised.
constexpr double kMostError = 0.03;
constexpr int64_t kTrialRows = 16;
constexpr float kMassiveRow = 4;
/// There, pairs of products are summed in 16 bits, which full-range weights would overflow.
constexpr float kLargestWithoutVnni = 63;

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
  QuantizedWeights(Levels weight, const float* bias, const Smoothing& smoothing);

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

QuantizedWeights::QuantizedWeights(Levels weight, const float* bias, const Smoothing& smoothing)
    : input_scale_(Type::f32, 1, weight.levels.cols),
      input_shift_(Type::f32, 1, weight.levels.cols),
      weight_scale_(std::move(weight.steps)),
      weight_sum_(std::move(weight.sums)),
      bias_(std::move(weight.mean_products)) {
  for (int64_t i = 0; i < input_scale_.cols; ++i) {
    input_scale_.row(0)[i] = 1 / smoothing.factors[i];
    input_shift_.row(0)[i] = -smoothing.means[i] / smoothing.factors[i];
  }
  if (bias != nullptr) add_column_sums(dense(const_cast<float*>(bias), 1, bias_.cols), bias_.row(0));
  packed_.pack(transposed(weight.levels), Type::s8);
}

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

/// With the coarser levels, so that the verdict holds on every processor.
double trial_error(const Matrix& weight, const float* bias, const Smoothing& smoothing, const Matrix& typical) {
  const Matrix trial = typical.every(typical.rows / kTrialRows);
  const Buffer expected(Type::f32, trial.rows, weight.rows);
  const Buffer actual(Type::f32, trial.rows, weight.rows);
  by_rows(weight.rows, [&](Range part) { multiply(trial, transposed(weight.slice(part)), expected.columns(part)); });
  QuantizedWeights(to_levels({weight}, smoothing, kLargestWithoutVnni), bias, smoothing).multiply(trial, bias, actual);
  return relative_error(actual, expected, bias);
}

}  // namespace

Smoothing calibrate(const Matrix& weight, const float* bias, const Matrix& typical_input) {
  const Buffer typical(Type::f32, typical_input.rows, typical_input.cols);
  copy(typical_input, typical);
  Smoothing smoothing{column_means(typical)};
  const auto input_sizes = column_sizes(typical, smoothing.means);
  const auto weight_sizes = column_sizes(weight, std::vector<float>(typical.cols));
  for (int64_t i = 0; i < typical.cols; ++i) smoothing.factors.push_back(std::sqrt(input_sizes[i] / weight_sizes[i]));
  const bool tells_enough = typical.rows >= kTrialRows;  // So few rows would gain little, too.
  smoothing.is_accurate =
      tells_enough && !has_massive_rows(typical) && trial_error(weight, bias, smoothing, typical) <= kMostError;
  return smoothing;
}

Levels to_levels(const StoredWeight& weight, const Smoothing& smoothing, float largest_level) {
  const Matrix& values = weight.values;
  const auto per_output = [&] { return Buffer(Type::f32, 1, values.rows); };
  Levels result{Buffer::dense(Type::s8, values.rows, values.cols), per_output(), per_output(), per_output()};
  Smoothing rest = smoothing;  // What is left to apply.
  for (int64_t i = 0; weight.steps != nullptr && i < values.cols; ++i)
    rest.means[i] /= std::exchange(rest.factors[i], 1);
  by_rows(values.rows, [&](Range rows) {
    const auto from_first = [&](const Buffer& terms) { return terms.row(0) + rows.first; };
    quantize_weights(values.slice(rows), rest.factors.data(), rest.means.data(), largest_level,
                     result.levels.slice(rows),
                     {from_first(result.steps), from_first(result.sums), from_first(result.mean_products)});
  });
  for (int64_t row = 0; weight.steps != nullptr && row < values.rows; ++row) {
    result.steps.row(0)[row] *= weight.steps[row];
    result.mean_products.row(0)[row] *= weight.steps[row];
  }
  return result;
}

std::unique_ptr<Weights> int8_weights(const StoredWeight& weight, const float* bias, const Smoothing& smoothing) {
  Levels levels = has_exact_int8() ? to_levels(weight, smoothing) : to_levels(weight, smoothing, kLargestWithoutVnni);
  return std::make_unique<QuantizedWeights>(std::move(levels), bias, smoothing);
}

}  // namespace vit::kernels
