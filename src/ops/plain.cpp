#include <ATen/ATen.h>

#include "base/error.h"
#include "kernels/rows.h"
#include "model/derived.h"
#include "ops/backend.h"
#include "ops/noise.h"

namespace vit::ops {
namespace {

Tensor per_channel(const std::vector<double>& values, const Tensor& images) {
  return to_device(at::tensor(values).to(at::kFloat), images.device());
}

Tensor activate(const Tensor& x, Activation activation) {
  switch (activation) {
    case Activation::gelu:
      return at::gelu(x);
    case Activation::relu:
      return at::relu(x);
  }
  unreachable();
}

}  // namespace

Tensor Plain::embed(const Tensor& images, const PatchEmbedding& layer) const {
  check_images(images, layer);
  Tensor x = (images / 255.0 - per_channel(layer.mean, images)) / per_channel(layer.stddev, images);
  for (const Convolution& step : layer.stem)
    x = at::gelu(norm(convolve(x, step.kernel, 2, 1).to(at::kFloat), step.norm));
  x = convolve(x, layer.projection, layer.window, 0).flatten(1, 2);  // [images, patches, width]
  return drop(Weights::pad(x, 1, layer.layout.leading, 0) + token_table(*weights, layer), layer.dropout);
}

Tensor Plain::attention(const Tokens<Tensor>& x, const Attention& layer) const {
  check_tokens("attention", x, layer.qkv.inputs);
  const int64_t queries = layer.output_layout(x.layout).tokens();
  const auto qkv = linear(norm(x.values, layer.norm), layer.qkv)
                       .unflatten(2, {3, layer.heads, -1})
                       .permute({2, 0, 3, 1, 4})
                       .unbind();  // Each [images, heads, tokens, head size].
  const Tensor query = qkv[0].narrow(2, 0, queries);
  const bool dropping = is_active(layer.dropout, *pass);
  Tensor context;
  if (dropping && query.is_cpu()) {
    const Tensor shares = at::softmax(at::matmul(query, qkv[1].mT()).to(at::kFloat) * layer.scale, -1);
    context = at::matmul(lowered(drop(shares, layer.dropout)), qkv[2]);
  } else {
    context = at::scaled_dot_product_attention(query, qkv[1], qkv[2], {}, dropping ? layer.dropout.rate : 0,
                                               /*is_causal=*/false, layer.scale);
  }
  const Tensor value = linear(context.transpose(1, 2).flatten(2), layer.projection);
  return add_branch(x.values.narrow(1, 0, queries), value, layer.branch);
}

Tensor Plain::mlp(const Tokens<Tensor>& x, const Mlp& layer) const {
  check_tokens("the MLP", x, layer.up.inputs);
  const Tensor hidden = activate(linear(norm(x.values, layer.norm), layer.up), layer.activation);
  return add_branch(x.values, linear(drop(hidden, layer.dropout), layer.down), layer.branch);
}

/// Products run in the pass's precision; everything else stays fp32.
Tensor Plain::lowered(const Tensor& tensor) const {
  return tensor.defined() && pass->precision == Precision::bf16 ? tensor.to(at::kBFloat16) : tensor;
}

Tensor Plain::linear(const Tensor& x, const Linear& layer) const {
  return at::linear(lowered(x), lowered((*weights)[layer.weight]), lowered(weights->optional(layer.bias)));
}

/// Channels last, in and out.
Tensor Plain::convolve(const Tensor& x, const Linear& layer, int64_t stride, int64_t padding) const {
  return at::conv2d(lowered(x.permute({0, 3, 1, 2})), lowered((*weights)[layer.weight]),
                    lowered(weights->optional(layer.bias)), stride, padding)
      .permute({0, 2, 3, 1});
}

/// x is [images, rows, columns] or [images, groups, rows, columns]. The CPU draws the tuned backend's masks.
Tensor Plain::drop(const Tensor& x, const Dropout& dropout) const {
  if (!is_active(dropout, *pass)) return x;
  if (!x.is_cpu()) return at::dropout(x, dropout.rate, /*train=*/true);
  const auto keys = row_keys(dropout, *pass, x.dim() == 4 ? x.size(1) : 1, x.size(-2));
  const Tensor mask = at::ones(x.sizes());
  const auto rows = kernels::dense(mask.data_ptr<float>(), std::ssize(keys), x.size(-1));
  kernels::copy(rows, rows, {static_cast<float>(dropout.rate), keys.data()});
  return x * mask;
}

Tensor Plain::add_branch(const Tensor& x, Tensor value, const Branch& branch) const {
  value = drop(value, branch.dropout);
  if (branch.layer_scale) value = value * (*weights)[*branch.layer_scale];
  if (is_active(branch.drop_path, *pass))
    value = value * to_device(at::tensor(path_scales(branch.drop_path, *pass, 1)), x.device()).view({-1, 1, 1});
  return x + value;
}

}  // namespace vit::ops
