#include "runtime/prepared.h"

#include "base/error.h"
#include "kernels/steps.h"
#include "model/derived.h"
#include "model/forward.h"
#include "runtime/kernel_backend.h"

namespace vit {
namespace {

enum class Product : uint8_t { none, packed, int8_if_accurate };

Product product_for(const Architecture& model, const Parameter& parameter) {
  if (!parameter.is_matrix()) return Product::none;
  const int64_t block = parameter.layer - 1;
  switch (parameter.role) {
    case ParameterRole::stem_kernel:
    case ParameterRole::patch_projection:
      return Product::packed;
    case ParameterRole::qkv:
    case ParameterRole::attention_output:
      return model.block_at(parameter.layer).attention.queries == Queries::first ? Product::none
                                                                                 : Product::int8_if_accurate;
    case ParameterRole::mlp_up:
      return Product::int8_if_accurate;
    case ParameterRole::mlp_down: {
      // Errors made here reach the head nearly undamped.
      const bool in_last_sixth = 6 * (model.depth() - block) <= model.depth();
      return in_last_sixth ? Product::packed : Product::int8_if_accurate;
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
  const bool in_block = parameter.layer > 0 && parameter.role != ParameterRole::head;
  return !parameter.is_matrix() || (in_block && parameter.layer > model.depth() - kExplainedBlocks);
}

std::unique_ptr<const kernels::Weights> packed(const Array& weight, kernels::Type type) {
  // Channels last is the order in which a window's pixels lie in the image.
  const Array rows = weight.dimensions() == 4 ? weight.permuted({0, 2, 3, 1}) : weight;
  auto result = std::make_unique<kernels::PackedWeights>();
  result->pack(transposed(matrix_of(rows)), type);
  return result;
}

/// Stands in for a matrix during the one pass that calibrates int8. It multiplies as the real one will, so each layer
/// is calibrated on what the quantised layers before it give.
class Calibrating : public kernels::Weights {
 public:
  Calibrating(Array weight, kernels::Smoothing& result) : weight_(std::move(weight)), result_(&result) {}

  void multiply(const kernels::Matrix& in, const float* bias, const kernels::Matrix& out) const override {
    *result_ = kernels::calibrate(matrix_of(weight_), bias, in);
    const auto real =
        result_->is_accurate ? int8_weights({matrix_of(weight_)}, bias, *result_) : packed(weight_, in.type);
    real->multiply(in, bias, out);
  }

 private:
  Array weight_;
  kernels::Smoothing* result_;
};

const float* bias_of(const Architecture& model, const ParameterArrays& weights, ParameterId matrix) {
  const Block& block = model.block_at(model.parameters[matrix].layer);
  for (const Linear& layer : {block.attention.qkv, block.attention.projection, block.mlp.up, block.mlp.down}) {
    if (layer.weight == matrix && layer.bias) return weights[*layer.bias].floats().data();
  }
  return nullptr;
}

/// All but the products that could be int8, which are `product`'s to make.
PreparedWeights prepare(const Architecture& model, const ParameterArrays& weights, kernels::Type compute,
                        const std::function<Array(ParameterId)>& in_fp32,
                        const std::function<std::unique_ptr<const kernels::Weights>(ParameterId)>& product) {
  PreparedWeights prepared{.token_table = token_table(weights, model.embedding).clone(), .compute = compute};
  prepared.values.resize(model.parameters.size());
  prepared.products.resize(model.parameters.size());
  parallel_for(std::ssize(model.parameters), [&](int64_t id) {
    const Parameter& parameter = model.parameters[id];
    if (keeps_values(model, parameter)) prepared.values[id] = in_fp32(id).clone();
    if (product_for(model, parameter) == Product::packed) prepared.products[id] = packed(in_fp32(id), compute);
    if (product_for(model, parameter) == Product::int8_if_accurate) prepared.products[id] = product(id);
  });
  if (model.outputs > 0) {
    const auto [weight, bias] = head_as_one(weights, model.head);
    prepared.head_weight = weight.clone();
    prepared.head_bias = bias.clone();
    prepared.packed_head.pack(transposed(matrix_of(weight)), kernels::Type::f32);
  }
  return prepared;
}

}  // namespace

PreparedWeights prepare_weights(const Architecture& model, const ParameterArrays& weights, Precision precision,
                                const Quantizations& quantizations) {
  static const Quantization kNone;
  const auto quantization_of = [&](ParameterId id) -> const Quantization& {
    const auto found = quantizations.find(model.parameters[id].name);
    return found != quantizations.end() ? found->second : kNone;
  };
  const auto in_fp32 = [&](ParameterId id) { return widened(weights[id], quantization_of(id)); };
  const auto product = [&](ParameterId id) -> std::unique_ptr<const kernels::Weights> {
    const Quantization& quantization = quantization_of(id);
    if (precision != Precision::int8 || !quantization.smoothing.is_accurate)
      return packed(in_fp32(id), compute_type(precision));
    return int8_weights(stored_weight(weights[id], quantization), bias_of(model, weights, id), quantization.smoothing);
  };
  return prepare(model, weights, compute_type(precision), in_fp32, product);
}

Quantizations calibrate_int8(const Architecture& model, const Arrays& weights, std::span<const Image> typical) {
  const ParameterArrays arrays(model, weights);
  Quantizations found;
  for (const Parameter& parameter : model.parameters) {
    if (product_for(model, parameter) == Product::int8_if_accurate) found[parameter.name] = {};
  }
  const PreparedWeights calibrating = prepare(
      model, arrays, compute_type(Precision::int8), [&](ParameterId id) { return arrays[id]; },
      [&](ParameterId id) {
        return std::make_unique<Calibrating>(arrays[id], found.at(model.parameters[id].name).smoothing);
      });
  KernelBackend backend(calibrating);
  kernels::without_tiles([&] { Forward(model, backend).features(stacked_pixels(typical)); });
  return found;
}

}  // namespace vit
