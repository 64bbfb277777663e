#include <ATen/ATen.h>

#include "base/error.h"
#include "kernels/rows.h"
#include "model/derived.h"
#include "ops/backend.h"
#include "ops/noise.h"

namespace vit::ops {
namespace {

/// Even a slice of all the tokens would cost a copy on the way back.
Tensor first_of(const Tensor& tokens, int64_t count) {
  return count < tokens.size(1) ? tokens.narrow(1, 0, count) : tokens;
}

Tensor activate(const Tensor& x, Activation activation) {
  switch (activation) {
    case Activation::gelu:
      return at::gelu(x);
    case Activation::relu:
      return at::relu(x);
    case Activation::gelu_tanh:
      return at::gelu(x, "tanh");
  }
  unreachable();
}

}  // namespace

Tensor Plain::embed(const Tensor& images, const PatchEmbedding& layer) const {
  check_images(images, layer);
  Tensor x = standardized(images, layer);
  for (const Convolution& step : layer.stem)
    x = at::gelu(norm(convolve(x, step.kernel, 2, 1).to(at::kFloat), step.norm));
  x = project_patches(x, layer);
  return drop(Weights::pad(x, 1, layer.layout.leading, 0) + token_table(*weights, layer), layer.dropout);
}

Tensor Plain::attention(const Tokens<Tensor>& x, const Attention& layer) const {
  check_tokens("attention", x, layer.qkv.inputs);
  const int64_t queries = layer.output_layout(x.layout).tokens();
  const Tensor projected = linear(norm_for_product(x.values, layer.norm), layer.qkv);
  auto qkv = projected.unflatten(2, {layer.learned_query ? 2 : 3, layer.heads, -1}).unbind(2);
  if (layer.learned_query)
    qkv.insert(qkv.begin(),
               lowered((*weights)[*layer.learned_query]).view({layer.heads, -1}).repeat({x.values.size(0), 1, 1, 1}));
  const Tensor query = first_of(qkv[0], queries);
  const Tensor context = attend(query.transpose(1, 2), qkv[1].transpose(1, 2), qkv[2].transpose(1, 2), layer);
  const Tensor value = linear(context.transpose(1, 2).flatten(2), layer.projection);
  return layer.learned_query ? value.to(at::kFloat) : add_branch(first_of(x.values, queries), value, layer.branch);
}

Tensor Plain::mlp(const Tokens<Tensor>& x, const Mlp& layer) const {
  check_tokens("the MLP", x, layer.up.inputs);
  const Tensor hidden = activate(linear(norm_for_product(x.values, layer.norm), layer.up), layer.activation);
  return add_branch(x.values, linear(drop(hidden, layer.dropout), layer.down), layer.branch);
}

Tensor Plain::lowered(const Tensor& tensor) const {
  return tensor.defined() ? tensor.to(type_of(pass->precision)) : tensor;
}

Tensor Plain::standardized(const Tensor& images, const PatchEmbedding& layer) const {
  return (images / 255.0 - at::tensor(layer.mean).to(at::kFloat)) / at::tensor(layer.stddev).to(at::kFloat);
}

Tensor Plain::project_patches(const Tensor& x, const PatchEmbedding& layer) const {
  return convolve(x, layer.projection, layer.window, 0).flatten(1, 2);
}

Tensor Plain::attend(const Tensor& query, const Tensor& key, const Tensor& value, const Attention& layer) const {
  if (!is_active(layer.dropout, *pass))
    return at::scaled_dot_product_attention(query, key, value, {}, 0, /*is_causal=*/false, layer.scale);
  const Tensor shares = at::softmax(at::matmul(query, key.mT()).to(at::kFloat) * layer.scale, -1);
  return at::matmul(lowered(drop(shares, layer.dropout)), value);
}

Tensor Plain::linear(const Tensor& x, const Linear& layer) const {
  return at::linear(lowered(x), lowered((*weights)[layer.weight]), lowered(weights->optional(layer.bias)));
}

Tensor Plain::convolve(const Tensor& x, const Linear& layer, int64_t stride, int64_t padding) const {
  return at::conv2d(lowered(x.permute({0, 3, 1, 2})), lowered((*weights)[layer.weight]),
                    lowered(weights->optional(layer.bias)), stride, padding)
      .permute({0, 2, 3, 1});
}

/// x is [images, rows, columns] or [images, groups, rows, columns]. It draws the tuned backend's masks.
Tensor Plain::drop(const Tensor& x, const Dropout& dropout) const {
  if (!is_active(dropout, *pass)) return x;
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
    value = value * at::tensor(path_scales(branch.drop_path, *pass, 1)).view({-1, 1, 1});
  return x + value;
}

}  // namespace vit::ops
