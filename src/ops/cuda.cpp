#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <mutex>

#include "ops/backend.h"
#include "ops/noise.h"

namespace vit::ops {

struct DeviceCopies {
  std::mutex mutex;               // Several threads may run images through one model.
  std::vector<Tensor> lowered;    // By ParameterId.
  std::vector<int64_t> versions;  // Of the weights, when they were copied.
  Tensor pixel_scale;             // Per channel, as is the next.
  Tensor pixel_shift;
};

Weights::Weights() : on_device_(std::make_shared<DeviceCopies>()) {}

namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Stands a lowered copy in for its weight. Its gradient is widened as it is added, in one pass instead of two.
struct StandIn : torch::autograd::Function<StandIn> {
  static Tensor forward(AutogradContext* context, const Tensor& weight, const Tensor& copy) {
    if (!weight.grad().defined()) weight.mutable_grad() = at::zeros_like(weight);
    context->saved_data["gradient"] = weight.grad();
    return copy.detach();
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    context->saved_data["gradient"].toTensor().add_(grads[0]);
    return {Tensor(), Tensor()};
  }
};

void renew(DeviceCopies& copies, std::span<const Tensor> weights, at::ScalarType type) {
  const std::scoped_lock lock(copies.mutex);
  if (copies.lowered.size() != weights.size() || copies.lowered[0].scalar_type() != type) {
    copies.lowered.clear();
    for (const Tensor& weight : weights) copies.lowered.push_back(at::empty_like(weight, type));
    copies.versions.assign(weights.size(), -1);
  }
  std::vector<Tensor> stale;
  std::vector<Tensor> sources;
  for (size_t id = 0; id < weights.size(); ++id) {
    if (std::exchange(copies.versions[id], weights[id]._version()) == weights[id]._version()) continue;
    stale.push_back(copies.lowered[id]);
    sources.push_back(weights[id]);
  }
  const at::NoGradGuard no_grad;
  if (!stale.empty()) at::_foreach_copy_(stale, sources);
}

}  // namespace

Cuda::Cuda(const Weights& all_weights, const Pass& this_pass) : Plain(all_weights, this_pass) {
  if (pass->precision != Precision::fp32) renew(weights->device_copies(), weights->all(), type_of(pass->precision));
}

Tensor Cuda::lowered_weight(std::optional<ParameterId> id) const {
  if (!id || pass->precision == Precision::fp32) return weights->optional(id);
  const Tensor& weight = (*weights)[*id];
  const Tensor& copy = weights->device_copies().lowered[*id];
  return at::GradMode::is_enabled() && weight.requires_grad() ? StandIn::apply(weight, copy) : copy;
}

Tensor Cuda::standardized(const Tensor& images, const PatchEmbedding& layer) const {
  DeviceCopies& copies = weights->device_copies();
  const std::scoped_lock lock(copies.mutex);
  if (!copies.pixel_scale.defined()) {
    const Tensor stddev = at::tensor(layer.stddev);
    copies.pixel_scale = (1 / (255 * stddev)).to(images.device(), at::kFloat);
    copies.pixel_shift = (-at::tensor(layer.mean) / stddev).to(images.device(), at::kFloat);
  }
  return at::addcmul(copies.pixel_shift, images, copies.pixel_scale);
}

/// As one product, which spares loading cuDNN and planning for each shape.
Tensor Cuda::project_patches(const Tensor& x, const PatchEmbedding& layer) const {
  const Tensor windows =
      x.reshape({x.size(0), layer.layout.rows, layer.window, layer.layout.columns, -1}).transpose(2, 3);
  const Tensor rows =
      windows.to(type_of(pass->precision), false, true, at::MemoryFormat::Contiguous).flatten(3).flatten(1, 2);
  const Tensor kernel = lowered_weight(layer.projection.weight).permute({0, 2, 3, 1}).flatten(1);
  return at::linear(rows, kernel, lowered_weight(layer.projection.bias));
}

Tensor Cuda::linear(const Tensor& x, const Linear& layer) const {
  return at::linear(lowered(x), lowered_weight(layer.weight), lowered_weight(layer.bias));
}

/// Lowering first halves what the norm reads, writes and keeps. Its sums are fp32 all the same.
Tensor Cuda::norm_for_product(const Tensor& x, const Norm& layer) const {
  if (pass->precision != Precision::bf16) return norm(x, layer);  // The stream may exceed fp16's range.
  return at::layer_norm(lowered(x), {x.size(-1)}, lowered_weight(layer.weight), lowered_weight(layer.bias), layer.eps);
}

Tensor Cuda::attend(const Tensor& query, const Tensor& key, const Tensor& value, const Attention& layer) const {
  const double rate = is_active(layer.dropout, *pass) ? layer.dropout.rate : 0;
  return at::scaled_dot_product_attention(query, key, value, {}, rate, /*is_causal=*/false, layer.scale);
}

Tensor Cuda::drop(const Tensor& x, const Dropout& dropout) const {
  return is_active(dropout, *pass) ? at::dropout(x, dropout.rate, /*train=*/true) : x;
}

Tensor Cuda::add_branch(const Tensor& x, Tensor value, const Branch& branch) const {
  value = drop(value, branch.dropout);
  Tensor factor = weights->optional(branch.layer_scale);
  if (is_active(branch.drop_path, *pass)) {
    const Tensor kept = at::dropout(at::ones({x.size(0), 1, 1}, x.options()), branch.drop_path.rate, /*train=*/true);
    factor = factor.defined() ? factor * kept : kept;
  }
  return factor.defined() ? at::addcmul(x, value, factor) : x + value;
}

}  // namespace vit::ops
