#include "export/onnx_int8.h"

#include <algorithm>

namespace vit {
namespace {

using Value = OnnxGraph::Value;

/// Levels are stored unsigned: without VNNI, ONNX Runtime's sums over signed weights overflow.
constexpr int kZeroLevel = 128;

Value row_constant(OnnxGraph& graph, const std::vector<float>& values) {
  return graph.constant({{std::ssize(values)}, values});
}

std::vector<float> values_of(const kernels::Matrix& terms) { return {terms.row(0), terms.row(0) + terms.cols}; }

/// [inputs, outputs]
Value unsigned_levels(OnnxGraph& graph, const kernels::Matrix& levels) {
  std::string bytes;
  for (int64_t input = 0; input < levels.cols; ++input) {
    for (int64_t output = 0; output < levels.rows; ++output)
      bytes += static_cast<char>(levels.row<int8_t>(output)[input] + kZeroLevel);
  }
  return graph.constant(OnnxGraph::kUint8, {levels.cols, levels.rows}, bytes);
}

Value as_float(OnnxGraph& graph, const Value& x) { return graph.op("Cast", {x}, {{"to", int64_t{OnnxGraph::kFloat}}}); }

/// In the form that ONNX Runtime fuses into one kernel.
Value integer_product(OnnxGraph& graph, const Value& x, const Value& levels, const Value& steps) {
  const std::vector<Value> quantized = graph.op_with_outputs("DynamicQuantizeLinear", {x}, 3);
  const Value zero = graph.constant(OnnxGraph::kUint8, {}, std::string(1, static_cast<char>(kZeroLevel)));
  const Value sums = graph.op("MatMulInteger", {quantized[0], levels, quantized[2], zero});
  return graph.op("Mul", {as_float(graph, sums), graph.op("Mul", {quantized[1], steps})});
}

/// A runtime widens the weights once, when it loads the graph.
Value widened_product(OnnxGraph& graph, const Value& x, const Value& levels, const Value& steps) {
  const Value centred = graph.op("Sub", {as_float(graph, levels), graph.scalar(kZeroLevel)});
  return graph.op("MatMul", {x, graph.op("Mul", {centred, steps})});
}

}  // namespace

Value int8_linear(OnnxGraph& graph, const Value& x, const Array& weight, const std::optional<Array>& bias,
                  const kernels::Smoothing& smoothing) {
  const kernels::Levels rounded = to_levels({matrix_of(weight)}, smoothing);
  const Value centred = graph.op("Sub", {x, row_constant(graph, smoothing.means)});
  const Value smoothed = graph.op("Div", {centred, row_constant(graph, smoothing.factors)});
  const auto multiply = smoothing.is_accurate ? integer_product : widened_product;
  const Value levels = unsigned_levels(graph, rounded.levels);
  const Value product = multiply(graph, smoothed, levels, row_constant(graph, values_of(rounded.steps)));
  const Array of_means({weight.size(0)}, values_of(rounded.mean_products));
  return graph.op("Add", {product, graph.constant(bias ? of_means + *bias : of_means)});
}

Value half_constant(OnnxGraph& graph, const Array& array) {
  std::string bytes;
  for (const float value : array.floats()) bytes += bytes_of(static_cast<_Float16>(value));
  return as_float(graph, graph.constant(OnnxGraph::kFloat16, array.shape(), bytes));
}

}  // namespace vit
