#pragma once

#include "image/image.h"
#include "runtime/machine.h"
#include "runtime/specs.h"
#include "weights/parameters.h"
#include "weights/quantization.h"

namespace vit {

/// Heat maps differentiate this many of the last blocks.
constexpr int64_t kExplainedBlocks = 2;

/// A model's weights as the kernels read them. All of it is the process's own memory, and none changes after loading.
struct PreparedWeights {
  /// Vectors; and in fp32, the matrices that class attention and heat maps read. The others are empty.
  std::vector<Array> values;
  std::vector<std::unique_ptr<const kernels::Weights>> products;  ///< Packed or quantised. Both go by ParameterId.
  Array token_table;
  Array head_weight;  ///< [outputs, features]
  Array head_bias;
  kernels::PackedWeights packed_head;
  kernels::Type compute = kernels::Type::f32;
};

/// Other precisions than int8 need `quantizations` only for weights that are held as levels.
PreparedWeights prepare_weights(const Architecture& model, const ParameterArrays& weights, Precision precision,
                                const Quantizations& quantizations);

/// From one pass over a few `typical` pictures at the model's input size. The weights are fp32.
Quantizations calibrate_int8(const Architecture& model, const Arrays& weights, std::span<const Image> typical);

}  // namespace vit
