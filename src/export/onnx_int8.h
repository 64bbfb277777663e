#pragma once

#include "export/onnx_graph.h"
#include "weights/quantization.h"

namespace vit {

/// x times the transposed fp32 `weight`, plus `bias` if there is one. The graph holds the weight in int8.
OnnxGraph::Value int8_linear(OnnxGraph& graph, const OnnxGraph::Value& x, const Array& weight,
                             const std::optional<Array>& bias, const kernels::Smoothing& smoothing);

/// An fp32 value that the graph holds in fp16.
OnnxGraph::Value half_constant(OnnxGraph& graph, const Array& array);

}  // namespace vit
