#include <ATen/ATen.h>

#include "kernels/rows.h"
#include "ops/noise.h"
#include "ops/versions.h"

namespace vit::ops {

Tensor layer_norm(const Tensor& x, const Norm& norm) {
  return at::layer_norm(x, {x.size(-1)}, norm.weight, norm.bias, norm.eps);
}

namespace plain {
namespace {

/// Products run in the pass's precision; everything else stays fp32.
Tensor lowered(const Tensor& tensor, const Pass& pass) {
  return tensor.defined() && pass.precision == Precision::bf16 ? tensor.to(at::kBFloat16) : tensor;
}

Tensor linear(const Tensor& x, const Linear& layer, const Pass& pass) {
  return at::linear(lowered(x, pass), lowered(layer.weight, pass), lowered(layer.bias, pass));
}

Tensor convolve(const Tensor& x, const Linear& layer, int64_t stride, int64_t padding, const Pass& pass) {
  return at::conv2d(lowered(x, pass), lowered(layer.weight, pass), lowered(layer.bias, pass), stride, padding);
}

/// x is [images, rows, columns] or [images, groups, rows, columns]. The CPU draws the tuned path's masks.
Tensor drop(const Tensor& x, const Dropout& dropout, const Pass& pass) {
  if (!is_active(dropout, pass)) return x;
  if (!x.is_cpu()) return at::dropout(x, dropout.rate, true);
  const auto keys = row_keys(dropout, pass, x.dim() == 4 ? x.size(1) : 1, x.size(-2));
  const Tensor mask = at::ones(x.sizes());
  const auto rows = kernels::dense(mask.data_ptr<float>(), std::ssize(keys), x.size(-1));
  kernels::copy(rows, rows, {static_cast<float>(dropout.rate), keys.data()});
  return x * mask;
}

Tensor add_branch(const Tensor& x, Tensor value, const Branch& branch, const Pass& pass) {
  value = drop(value, branch.dropout, pass);
  if (branch.layer_scale.defined()) value = value * branch.layer_scale;
  if (is_active(branch.drop_path, pass)) {
    value = value * sent(at::tensor(path_scales(branch.drop_path, pass, 1)), x.device()).view({-1, 1, 1});
  }
  return x + value;
}

Tensor per_channel(const std::vector<double>& values, const Tensor& images) {
  return sent(at::tensor(values).to(at::kFloat), images.device());
}

}  // namespace

Tensor embed(const Tensor& images, const Tensor& table, const Embed& layer, const Pass& pass) {
  Tensor x = (images / 255.0 - per_channel(layer.mean, images)) / per_channel(layer.stddev, images);
  for (const Convolution& step : layer.stem) {
    x = convolve(x.permute({0, 3, 1, 2}), step.kernel, 2, 1, pass).permute({0, 2, 3, 1});
    x = at::gelu(layer_norm(x.to(at::kFloat), step.norm));
  }
  x = convolve(x.permute({0, 3, 1, 2}), layer.projection, layer.projection.weight.size(-1), 0, pass);
  x = x.flatten(2).transpose(1, 2);  // [images, patches, width]
  return drop(at::constant_pad_nd(x, {0, 0, table.size(0) - x.size(1), 0}) + table, layer.dropout, pass);
}

Tensor attention(const Tensor& x, const Attention& layer, Queries queries, const Pass& pass) {
  const int64_t count = queries == Queries::all ? x.size(1) : 1;
  const auto qkv = linear(layer_norm(x, layer.norm), layer.qkv, pass)
                       .unflatten(2, {3, layer.heads, -1})
                       .permute({2, 0, 3, 1, 4})
                       .unbind();  // Each [images, heads, tokens, head size].
  const Tensor query = qkv[0].narrow(2, 0, count);
  const bool dropping = is_active(layer.dropout, pass);
  Tensor context;
  if (dropping && x.is_cpu()) {
    const Tensor weights = at::softmax(at::matmul(query, qkv[1].mT()).to(at::kFloat) * layer.scale, -1);
    context = at::matmul(lowered(drop(weights, layer.dropout, pass), pass), qkv[2]);
  } else {
    context = at::scaled_dot_product_attention(query, qkv[1], qkv[2], {}, dropping ? layer.dropout.rate : 0, false,
                                               layer.scale);
  }
  const Tensor value = linear(context.transpose(1, 2).flatten(2), layer.projection, pass);
  return add_branch(x.narrow(1, 0, count), value, layer.branch, pass);
}

Tensor mlp(const Tensor& x, const Mlp& layer, const Pass& pass) {
  const Tensor pre = linear(layer_norm(x, layer.norm), layer.up, pass);
  const Tensor hidden = layer.activation == Activation::gelu ? at::gelu(pre) : at::relu(pre);
  return add_branch(x, linear(drop(hidden, layer.dropout, pass), layer.down, pass), layer.branch, pass);
}

void adam(const Trained& tensors, const AdamStep& step) {
  const auto& [weights, grads, first, second] = tensors;
  const std::vector steps(weights.size(), at::full({}, step.index + 1, weights[0].options().requires_grad(false)));
  if (step.decoupled) {
    at::_fused_adamw_(weights, grads, first, second, {}, steps, step.rate, step.beta1, step.beta2, step.decay, step.eps,
                      false, false);
  } else {
    at::_fused_adam_(weights, grads, first, second, {}, steps, step.rate, step.beta1, step.beta2, step.decay, step.eps,
                     false, false);
  }
  at::_foreach_zero_(grads);
}

}  // namespace plain
}  // namespace vit::ops
