// Joins the kernels to autograd.

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <deque>
#include <mutex>

#include "kernels/cpu.h"
#include "kernels/layers.h"
#include "kernels/quantized.h"
#include "kernels/steps.h"
#include "ops/noise.h"
#include "ops/versions.h"

namespace vit::ops {

struct PackedCopies {
  struct Copy {
    kernels::PackedWeights weights;
    std::tuple<const void*, int64_t, kernels::Type> source;  // Address, version and type when packed.
  };
  std::mutex mutex;  // Several threads may predict with one model.
  Copy forward;
  Copy backward;
  std::optional<kernels::QuantizedWeights> quantized;
};

std::shared_ptr<PackedCopies> no_packed_copies() { return std::make_shared<PackedCopies>(); }

void calibrate(const std::function<void()>& forward_pass) { kernels::without_tiles(forward_pass); }

void mark_changed(const Tensor& weight) { weight.unsafeGetTensorImpl()->bump_version(); }

namespace tuned {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// The memory of a dense tensor as rows of `cols` elements.
kernels::Matrix matrix_of(const Tensor& tensor, int64_t cols) {
  const auto type = tensor.scalar_type() == at::kByte ? kernels::Type::u8 : kernels::Type::f32;
  return {tensor.data_ptr(), type, tensor.numel() / cols, cols, cols};
}

/// Token rows, or pixel rows for images.
kernels::Matrix rows_of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  return matrix_of(tensor, tensor.numel() / tensor.size(0) / tensor.size(1));
}

Tensor pooled_tensor(at::IntArrayRef sizes) {
  auto memory = kernels::allocate(c10::multiply_integers(sizes) * sizeof(float));
  return at::from_blob(memory.get(), sizes, [memory](void*) {}, at::kFloat);
}

/// One call of a layer: translates its parameters for the kernels, and keeps alive all that they point at.
class Call : public torch::CustomClassHolder {
 public:
  Call(const Tensor& x, const Tensor& any_parameter, Pass pass)
      : pass_(std::move(pass)),
        training_(at::GradMode::is_enabled() && (x.requires_grad() || any_parameter.requires_grad())) {}

  kernels::Type compute() const {
    return pass_.precision == Precision::fp32 || !kernels::has_native_bf16() ? kernels::Type::f32 : kernels::Type::bf16;
  }

  /// The kernels add straight into a leaf's gradient, which saves autograd a tensor and a pass for each micro-batch.
  kernels::Parameter parameter(const Tensor& tensor) {
    if (!tensor.defined()) return {};
    TORCH_CHECK(tensor.scalar_type() == at::kFloat && tensor.is_non_overlapping_and_dense(),
                "the tuned path expects dense fp32 parameters, but got ", tensor.toString(), tensor.sizes());
    inputs_.push_back(tensor);
    if (!training_) return {tensor.const_data_ptr<float>()};
    const bool accumulates = tensor.is_leaf() && tensor.requires_grad();
    if (accumulates && !tensor.grad().defined()) tensor.mutable_grad() = at::zeros_like(tensor);
    const Tensor grad = accumulates ? tensor.grad() : at::zeros_like(tensor);
    returned_.push_back(accumulates ? Tensor() : grad);
    gradients_.push_back(grad);
    return {tensor.const_data_ptr<float>(), grad.data_ptr<float>()};
  }

  kernels::Norm norm(const Norm& layer) {
    return {parameter(layer.weight), parameter(layer.bias), static_cast<float>(layer.eps)};
  }

  enum class Packing : uint8_t { none, forward, both };

  kernels::Linear linear(const Linear& layer, Packing packing = Packing::both) {
    const Tensor& weight = layer.weight;
    TORCH_CHECK(weight.is_contiguous(weight.dim() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous),
                "the tuned path expects row-major weights, but got strides ", weight.strides());
    kernels::Linear result{.weight = matrix_of(weight, weight.numel() / weight.size(0))};
    result.weight_grad = result.weight;
    result.weight_grad.data = parameter(weight).grad;
    result.bias = parameter(layer.bias);

    const std::scoped_lock lock(layer.packed->mutex);
    if (pass_.precision == Precision::int8 && weight.dim() == 2 && !layer.fragile && packing != Packing::none) {
      TORCH_CHECK(!training_, "int8 is for inference only");
      auto& quantized = layer.packed->quantized;
      result.for_forward = quantized ? &*quantized : &quantized.emplace(result.weight);
      return result;
    }
    const auto fresh = [&](PackedCopies::Copy& copy, const kernels::Operand& operand) {
      const decltype(copy.source) source{weight.const_data_ptr(), weight._version(), compute()};
      if (copy.source != source) copy.weights.pack(operand, compute());
      copy.source = source;
      return &copy.weights;
    };
    if (packing != Packing::none) result.for_forward = fresh(layer.packed->forward, transposed(result.weight));
    if (packing == Packing::both && training_) result.for_backward = fresh(layer.packed->backward, result.weight);
    return result;
  }

  kernels::Dropout dropout(const Dropout& site, int64_t groups, int64_t rows) {
    if (!is_active(site, pass_)) return {};
    return {static_cast<float>(site.rate), keys_.emplace_back(row_keys(site, pass_, groups, rows)).data()};
  }

  kernels::Branch branch(const Branch& layer, int64_t rows) {
    if (is_active(layer.drop_path, pass_)) path_scales_ = path_scales(layer.drop_path, pass_, rows);
    return {dropout(layer.dropout, 1, rows), parameter(layer.layer_scale),
            path_scales_.empty() ? nullptr : path_scales_.data()};
  }

  /// Runs `layer` on `x`, giving [images, tokens, width].
  static Tensor run(const c10::intrusive_ptr<Call>& call, std::unique_ptr<kernels::Layer> layer, const Tensor& x,
                    int64_t tokens, int64_t width);

  bool reads_input_again() const { return layer_->reads_input_again(); }

  Tensor forward(const Tensor& x) {
    if (x.is_floating_point()) input_sizes_ = x.sizes().vec();
    const Tensor y = pooled_tensor(sizes_);
    layer_->forward(rows_of(x), rows_of(y), training_);
    return y;
  }

  /// The gradients of x and of each parameter.
  variable_list backward(const Tensor& x, const Tensor& dy) {
    const Tensor dx = input_sizes_.empty() ? Tensor() : pooled_tensor(input_sizes_);
    layer_->backward(rows_of(x), rows_of(dy), rows_of(dx));
    layer_.reset();
    returned_.insert(returned_.begin(), dx);
    return std::move(returned_);
  }

 private:
  Pass pass_;
  bool training_;
  variable_list inputs_;
  variable_list gradients_;
  variable_list returned_;
  std::deque<std::vector<uint32_t>> keys_;
  std::vector<float> path_scales_;
  std::unique_ptr<kernels::Layer> layer_;
  std::vector<int64_t> sizes_;
  std::vector<int64_t> input_sizes_;  // Empty for pixels, which have no gradient.
};

struct Node : torch::autograd::Function<Node> {
  static Tensor forward(AutogradContext* context, const Tensor& x, at::TensorList /*parameters*/,
                        const c10::intrusive_ptr<Call>& call) {
    context->save_for_backward({call->reads_input_again() ? x : Tensor()});
    context->saved_data["call"] = c10::IValue::make_capsule(call);
    return call->forward(x);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const auto call = c10::static_intrusive_pointer_cast<Call>(context->saved_data["call"].toCapsule());
    variable_list result = call->backward(context->get_saved_variables()[0], grads[0].contiguous());
    result.emplace_back();  // For `call`.
    return result;
  }
};

Tensor Call::run(const c10::intrusive_ptr<Call>& call, std::unique_ptr<kernels::Layer> layer, const Tensor& x,
                 int64_t tokens, int64_t width) {
  call->layer_ = std::move(layer);
  call->sizes_ = {x.size(0), tokens, width};
  if (!call->training_) return call->forward(x.contiguous());
  return Node::apply(x.contiguous(), at::TensorList(call->inputs_), call);
}

/// Fills `spec.scale` and `spec.shift` for `columns` interleaved samples.
template <class Spec>
void set_normalization(Spec& spec, const Embed& layer, int64_t columns) {
  for (size_t column = 0; std::cmp_less(column, columns); ++column) {
    const double deviation = layer.stddev[column % layer.stddev.size()];
    spec.scale.push_back(static_cast<float>(1 / (255 * deviation)));
    spec.shift.push_back(static_cast<float>(-layer.mean[column % layer.mean.size()] / deviation));
  }
}

/// Pixels have no gradient, so the layer that reads them needs no backward copy of its weights.
Call::Packing packing_for(const Tensor& x) {
  return x.is_floating_point() ? Call::Packing::both : Call::Packing::forward;
}

kernels::EmbedSpec embed_spec(Call& call, const Tensor& x, const Tensor& table, const Embed& layer) {
  const Tensor rows = table.contiguous();
  kernels::EmbedSpec spec{.compute = call.compute(),
                          .patch = layer.projection.weight.size(-1),
                          .projection = call.linear(layer.projection, packing_for(x)),
                          .table = matrix_of(rows, rows.size(1)),
                          .table_grad = kernels::dense(call.parameter(rows).grad, rows.size(0), rows.size(1)),
                          .dropout = call.dropout(layer.dropout, 1, rows.size(0))};
  if (layer.stem.empty()) set_normalization(spec, layer, spec.projection.weight.cols);
  return spec;
}

kernels::AttentionSpec attention_spec(Call& call, int64_t tokens, const Attention& layer, Queries queries) {
  const int64_t count = queries == Queries::all ? tokens : 1;
  const auto packing = queries == Queries::all ? Call::Packing::both : Call::Packing::none;
  return {.compute = call.compute(),
          .tokens = tokens,
          .heads = layer.heads,
          .scale = static_cast<float>(layer.scale),
          .norm = call.norm(layer.norm),
          .qkv = call.linear(layer.qkv, packing),
          .projection = call.linear(layer.projection, packing),
          .dropout = call.dropout(layer.dropout, layer.heads, count),
          .branch = call.branch(layer.branch, count)};
}

}  // namespace

Tensor embed(const Tensor& images, const Tensor& table, const Embed& layer, const Pass& pass) {
  Tensor x = images;
  int64_t side = images.size(1);
  for (const Convolution& step : layer.stem) {
    const auto call = c10::make_intrusive<Call>(x, step.kernel.weight, pass);
    kernels::StemSpec spec{.compute = call->compute(),
                           .side = side,
                           .kernel = call->linear(step.kernel, packing_for(x)),
                           .norm = call->norm(step.norm)};
    if (!x.is_floating_point()) set_normalization(spec, layer, side * images.size(3));
    side /= 2;
    x = Call::run(call, kernels::make_stem_stage(spec), x, side * side, step.kernel.weight.size(0));
  }
  const auto call = c10::make_intrusive<Call>(table, layer.projection.weight, pass);
  return Call::run(call, kernels::make_embed(embed_spec(*call, x, table, layer)), x, table.size(0), table.size(1));
}

Tensor attention(const Tensor& x, const Attention& layer, Queries queries, const Pass& pass) {
  const auto call = c10::make_intrusive<Call>(x, layer.qkv.weight, pass);
  const kernels::AttentionSpec spec = attention_spec(*call, x.size(1), layer, queries);
  if (queries == Queries::first) return Call::run(call, kernels::make_class_attention(spec), x, 1, x.size(2));
  return Call::run(call, kernels::make_attention(spec), x, x.size(1), x.size(2));
}

Tensor embed_and_attend(const Tensor& images, const Tensor& table, const Embed& embedding, const Attention& layer,
                        const Pass& pass) {
  const auto call = c10::make_intrusive<Call>(table, layer.qkv.weight, pass);
  const kernels::EmbedSpec first = embed_spec(*call, images, table, embedding);
  const kernels::AttentionSpec second = attention_spec(*call, table.size(0), layer, Queries::first);
  return Call::run(call, kernels::make_embedding_class_attention(first, second), images, 1, table.size(1));
}

Tensor mlp(const Tensor& x, const Mlp& layer, const Pass& pass) {
  const auto call = c10::make_intrusive<Call>(x, layer.up.weight, pass);
  const kernels::MlpSpec spec{.compute = call->compute(),
                              .activation = layer.activation,
                              .norm = call->norm(layer.norm),
                              .up = call->linear(layer.up),
                              .down = call->linear(layer.down),
                              .dropout = call->dropout(layer.dropout, 1, x.size(1)),
                              .branch = call->branch(layer.branch, x.size(1))};
  return Call::run(call, kernels::make_mlp(spec), x, x.size(1), x.size(2));
}

/// All the tensors in one parallel pass.
void adam(const Trained& tensors, const AdamStep& step) {
  constexpr int64_t kPiece = 32768;
  const auto narrow = [](double value) { return static_cast<float>(value); };
  const kernels::AdamStep terms{narrow(1 - step.rate * step.decay),
                                narrow(step.rate / (1 - std::pow(step.beta1, step.index + 1))),
                                narrow(step.beta1),
                                narrow(step.beta2),
                                narrow(1 / std::sqrt(1 - std::pow(step.beta2, step.index + 1))),
                                narrow(step.eps)};
  std::vector<std::pair<size_t, int64_t>> pieces;
  for (size_t i = 0; i < tensors.weights.size(); ++i) {
    for (int64_t first = 0; first < tensors.weights[i].numel(); first += kPiece) pieces.emplace_back(i, first);
  }
  parallel_for(std::ssize(pieces), [&](int64_t piece) {
    const auto [i, first] = pieces[piece];
    const auto at = [&](const std::vector<Tensor>& list) { return list[i].data_ptr<float>() + first; };
    kernels::adam_update(terms, std::min(kPiece, tensors.weights[i].numel() - first), at(tensors.weights),
                         at(tensors.grads), at(tensors.first), at(tensors.second));
  });
}

}  // namespace tuned
}  // namespace vit::ops
