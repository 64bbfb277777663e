// Joins the kernels to autograd.

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <deque>
#include <mutex>

#include "model/derived.h"
#include "ops/backend.h"
#include "ops/noise.h"
#include "runtime/specs.h"

namespace vit::ops {

struct PackedCopies {
  struct Copy {
    kernels::PackedWeights weights;
    std::tuple<const void*, int64_t, kernels::Type> source;  // Address, version and type when packed.
  };
  std::mutex mutex;  // Several threads may run images through one model.
  Copy forward;
  Copy backward;
};

ParameterId Weights::add(Tensor tensor) {
  tensors_.push_back(std::move(tensor));
  packed_.push_back(std::make_shared<PackedCopies>());
  return tensors_.size() - 1;
}

void mark_changed(const Tensor& weight) { weight.unsafeGetTensorImpl()->bump_version(); }

namespace tuned {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Token rows, or pixel rows for images.
kernels::Matrix rows_of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  const int64_t rows = tensor.size(0) * tensor.size(1);
  const int64_t cols = tensor.numel() / rows;
  return {tensor.data_ptr(), tensor.scalar_type() == at::kByte ? kernels::Type::u8 : kernels::Type::f32, rows, cols,
          cols};
}

Tensor pooled_tensor(at::IntArrayRef sizes) {
  auto memory = kernels::allocate(c10::multiply_integers(sizes) * sizeof(float));
  return at::from_blob(memory.get(), sizes, [memory](void*) {}, at::kFloat);
}

/// One call of a layer: binds its parameters for the kernels, and keeps alive all that they point at.
class Call : public torch::CustomClassHolder, public Bindings {
 public:
  /// `weights` and `pass` are needed only until the layer is made. Its parameters are all trained, or none is.
  Call(const Weights& weights, const Pass& pass, const Tensor& x, ParameterId any_parameter)
      : weights_(&weights),
        pass_(&pass),
        training_(at::GradMode::is_enabled() && (x.requires_grad() || weights[any_parameter].requires_grad())) {}

  kernels::Type compute() const override { return compute_type(pass_->precision); }

  kernels::Parameter parameter(ParameterId id) override { return bind((*weights_)[id]); }

  /// The kernels add straight into a leaf's gradient, which saves autograd a tensor and a pass for each micro-batch.
  kernels::Parameter bind(const Tensor& tensor) {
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

  kernels::Linear matrix(const Linear& layer, Packing packing) override {
    const Tensor& weight = (*weights_)[layer.weight];
    const auto format = weight.dim() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
    TORCH_CHECK(weight.is_contiguous(format) && weight.numel() == layer.outputs * layer.inputs,
                "the tuned path expects row-major weights [", layer.outputs, ", ", layer.inputs, "], but got ",
                weight.sizes(), " with strides ", weight.strides());
    kernels::Linear result{.weight = kernels::dense(weight.data_ptr<float>(), layer.outputs, layer.inputs),
                           .weight_grad = kernels::dense(bind(weight).grad, layer.outputs, layer.inputs)};
    PackedCopies& copies = weights_->packed_copies(layer.weight);
    const std::scoped_lock lock(copies.mutex);
    const auto fresh = [&](PackedCopies::Copy& copy, const kernels::Operand& operand) {
      const decltype(copy.source) source{weight.const_data_ptr(), weight._version(), compute()};
      if (copy.source != source) copy.weights.pack(operand, compute());
      copy.source = source;
      return &copy.weights;
    };
    if (packing != Packing::none) result.for_forward = fresh(copies.forward, transposed(result.weight));
    if (packing == Packing::both && training_) result.for_backward = fresh(copies.backward, result.weight);
    return result;
  }

  kernels::Dropout dropout(const Dropout& site, int64_t groups, int64_t rows) override {
    if (!is_active(site, *pass_)) return {};
    return {static_cast<float>(site.rate), keys_.emplace_back(row_keys(site, *pass_, groups, rows)).data()};
  }

  const float* path_scales(const Dropout& drop_path, int64_t rows) override {
    if (!is_active(drop_path, *pass_)) return nullptr;
    path_scales_ = ops::path_scales(drop_path, *pass_, rows);
    return path_scales_.data();
  }

  kernels::EmbedSpec embed_spec(const PatchEmbedding& layer) {
    return vit::embed_spec(*this, layer, bind(token_table(*weights_, layer).squeeze(0).contiguous()));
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
  const Weights* weights_;
  const Pass* pass_;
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

}  // namespace
}  // namespace tuned

using tuned::Call;

Tensor Tuned::embed(const Tensor& images, const PatchEmbedding& layer) const {
  check_images(images, layer);
  Tensor x = images;
  for (size_t stage = 0; stage < layer.stem.size(); ++stage) {
    const Linear& kernel = layer.stem[stage].kernel;
    const auto call = c10::make_intrusive<Call>(*weights, *pass, x, kernel.weight);
    const kernels::StemSpec spec = stem_spec(*call, layer, stage);
    x = Call::run(call, kernels::make_stem_stage(spec), x, spec.height * spec.width / 4, kernel.outputs);
  }
  const auto call = c10::make_intrusive<Call>(*weights, *pass, x, layer.projection.weight);
  return Call::run(call, kernels::make_embed(call->embed_spec(layer)), x, layer.layout.tokens(),
                   layer.projection.outputs);
}

Tensor Tuned::embed_and_attend(const Tensor& images, const PatchEmbedding& embedding, const Attention& layer) const {
  check_images(images, embedding);
  const auto call = c10::make_intrusive<Call>(*weights, *pass, images, layer.qkv.weight);
  const kernels::EmbedSpec first = call->embed_spec(embedding);
  const kernels::AttentionSpec second = attention_spec(*call, layer, embedding.layout);
  return Call::run(call, kernels::make_embedding_class_attention(first, second), images, 1, layer.projection.outputs);
}

Tensor Tuned::attention(const Tokens<Tensor>& x, const Attention& layer) const {
  check_tokens("attention", x, layer.qkv.inputs);
  const auto call = c10::make_intrusive<Call>(*weights, *pass, x.values, layer.qkv.weight);
  return Call::run(call, attention_layer(*call, layer, x.layout), x.values, layer.output_layout(x.layout).tokens(),
                   layer.projection.outputs);
}

Tensor Tuned::mlp(const Tokens<Tensor>& x, const Mlp& layer) const {
  check_tokens("the MLP", x, layer.up.inputs);
  const auto call = c10::make_intrusive<Call>(*weights, *pass, x.values, layer.up.weight);
  return Call::run(call, kernels::make_mlp(mlp_spec(*call, layer, x.layout)), x.values, x.layout.tokens(),
                   layer.down.outputs);
}

Tensor Tuned::norm(const Tensor& x, const Norm& layer) const {
  if (at::GradMode::is_enabled()) return Backend::norm(x, layer);
  Call call(*weights, *pass, x, layer.weight);
  const Tensor rows = x.reshape({1, -1, (*weights)[layer.weight].numel()}).contiguous();
  const Tensor y = at::empty_like(rows);
  kernels::layer_norm(tuned::rows_of(rows), norm_spec(call, layer), tuned::rows_of(y));
  return y.view(x.sizes());
}

}  // namespace vit::ops
