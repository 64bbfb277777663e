#pragma once

#include "kernels/linear.h"

// int8 products: one step for each output's weights, and one range for each row of the input, found as it arrives.

namespace vit::kernels {

/// A product is taken of (input - means) / factors and weight * factors. There is one of each for every input.
struct Smoothing {
  std::vector<float> means;
  std::vector<float> factors;
  bool is_accurate = false;  ///< Otherwise int8 will do to store the weights, but not to multiply by them.
};

/// A weight matrix, [out, in]: in fp32, or smoothed and rounded to s8 levels that are `steps` apart in each row.
struct StoredWeight {
  Matrix values;
  const float* steps = nullptr;
};

/// Smoothed weights as levels. The terms are fp32, one for each output.
struct Levels {
  Buffer levels;
  Buffer steps;
  Buffer sums;
  Buffer mean_products;  ///< Of the weights before rounding.
};

/// For fp32 `weight`, and inputs like `typical_input`.
Smoothing calibrate(const Matrix& weight, const float* bias, const Matrix& typical_input);

Levels to_levels(const StoredWeight& weight, const Smoothing& smoothing, float largest_level = 127);

/// The result holds its own copy of all that it needs, `bias` included.
std::unique_ptr<Weights> int8_weights(const StoredWeight& weight, const float* bias, const Smoothing& smoothing);

}  // namespace vit::kernels
