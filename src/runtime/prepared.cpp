#include "runtime/prepared.h"

#include "base/error.h"
#include "kernels/quantized.h"
#include "kernels/steps.h"
#include "model/derived.h"
#include "model/forward.h"
#include "runtime/kernel_backend.h"

namespace vit {
namespace {

enum class Product : uint8_t { none, packed, int8_if_accurate };

Product product_for(const Architecture& model, const Parameter& parameter, Precision precision) {
  if (!parameter.is_matrix()) return Product::none;
  const Product usual = precision == Precision::int8 ? Product::int8_if_accurate : Product::packed;
  const int64_t block = parameter.layer - 1;
  switch (parameter.role) {
    case ParameterRole::stem_kernel:
    case ParameterRole::patch_projection:
      return Product::packed;
    case ParameterRole::qkv:
    case ParameterRole::attention_output:
      return model.blocks[block].attention.queries == Queries::first ? Product::none : usual;
    case ParameterRole::mlp_up:
      return usual;
    case ParameterRole::mlp_down: {
      // Errors made here reach the head nearly undamped.
      const bool in_last_sixth = 6 * (model.depth() - block) <= model.depth();
      return in_last_sixth ? Product::packed : usual;
    }
    case ParameterRole::head:
    case ParameterRole::leading_token:
    case ParameterRole::positions:
    case ParameterRole::norm:
    case ParameterRole::layer_scale:
      return Product::none;
  }
  unreachable();
}

bool keeps_values(const Architecture& model, const Parameter& parameter) {
  const bool in_block = parameter.layer > 0 && parameter.layer <= model.depth();
  return !parameter.is_matrix() || (in_block && parameter.layer > model.depth() - kExplainedBlocks);
}

std::unique_ptr<const kernels::Weights> packed(const Array& weight, kernels::Type type) {
  // Channels last is the order in which a window's pixels lie in the image.
  const Array rows = weight.dimensions() == 4 ? weight.permuted({0, 2, 3, 1}) : weight;
  auto result = std::make_unique<kernels::PackedWeights>();
  result->pack(transposed(matrix_of(rows)), type);
  return result;
}

/// Stands in for a matrix during the one pass that calibrates int8. It makes the real one from the input that arrives,
/// and multiplies by that, so each layer is calibrated on what the quantised layers before it give.
class Calibrating : public kernels::Weights {
 public:
  Calibrating(Array weight, std::unique_ptr<const kernels::Weights>& result)
      : weight_(std::move(weight)), result_(&result) {}

  void multiply(const kernels::Matrix& in, const float* bias, const kernels::Matrix& out) const override {
    *result_ = kernels::quantize(matrix_of(weight_), bias, in);
    if (!*result_) *result_ = packed(weight_, in.type);
    (*result_)->multiply(in, bias, out);
  }

 private:
  Array weight_;
  std::unique_ptr<const kernels::Weights>* result_;
};

void quantize(const Architecture& model, const ParameterArrays& weights, const Image& typical,
              PreparedWeights& prepared) {
  std::vector<std::unique_ptr<const kernels::Weights>> results(model.parameters.size());
  for (ParameterId id = 0; id < results.size(); ++id) {
    if (product_for(model, model.parameters[id], Precision::int8) == Product::int8_if_accurate)
      prepared.products[id] = std::make_unique<Calibrating>(weights[id], results[id]);
  }
  KernelBackend backend(prepared);
  kernels::without_tiles([&] { Forward(model, backend).features(stacked_pixels({&typical, 1})); });
  for (ParameterId id = 0; id < results.size(); ++id) {
    if (results[id]) prepared.products[id] = std::move(results[id]);
  }
}

}  // namespace

PreparedWeights prepare_weights(const Architecture& model, const ParameterArrays& weights, Precision precision,
                                const Image& typical) {
  PreparedWeights prepared{.token_table = token_table(weights, model.embedding).clone(),
                           .compute = compute_type(precision)};
  prepared.values.resize(model.parameters.size());
  prepared.products.resize(model.parameters.size());
  parallel_for(std::ssize(model.parameters), [&](int64_t id) {
    const Parameter& parameter = model.parameters[id];
    if (keeps_values(model, parameter)) prepared.values[id] = weights[id].clone();
    if (product_for(model, parameter, precision) == Product::packed)
      prepared.products[id] = packed(weights[id], prepared.compute);
  });
  if (model.outputs > 0) {
    const auto [weight, bias] = head_as_one(weights, model.head);
    prepared.head_weight = weight.clone();
    prepared.head_bias = bias.clone();
    prepared.packed_head.pack(transposed(matrix_of(weight)), kernels::Type::f32);
  }
  if (precision == Precision::int8) quantize(model, weights, typical, prepared);
  return prepared;
}

kernels::Matrix matrix_of(const Array& array) {
  return kernels::dense(const_cast<float*>(array.floats().data()), array.size(0), array.size() / array.size(0));
}

}  // namespace vit
