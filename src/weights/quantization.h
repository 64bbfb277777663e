#pragma once

#include "kernels/quantized.h"
#include "weights/array.h"

namespace vit {

/// What int8 needs of a weight matrix beside its values.
struct Quantization {
  kernels::Smoothing smoothing;
  std::vector<float> steps;  ///< For each output, if the matrix is held as int8 levels.
};

/// By the matrices' names.
using Quantizations = std::map<std::string, Quantization>;

Arrays arrays_of(const Quantizations& quantizations);
/// Throws unless they fit `weights`.
Quantizations quantizations_in(const Arrays& arrays, const Arrays& weights);

/// fp32 or s8 [size(0), the rest].
kernels::Matrix matrix_of(const Array& array);
kernels::StoredWeight stored_weight(const Array& weight, const Quantization& quantization);

bool holds_levels(const Arrays& weights);

/// Turns those matrices into levels. Their biases take up what the rounding does to a typical input.
void round_to_levels(Arrays& weights, Quantizations& quantizations);

/// In fp32. Those that are already come back as they are.
Array widened(const Array& weight, const Quantization& quantization);
Arrays widened(Arrays weights, const Quantizations& quantizations);

}  // namespace vit
