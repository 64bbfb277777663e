#include "ops/backend.h"

#include <ATen/ATen.h>

#include "model/derived.h"

namespace vit::ops {

at::ScalarType type_of(Precision precision) {
  if (precision == Precision::fp16) return at::kHalf;
  return precision == Precision::bf16 ? at::kBFloat16 : at::kFloat;
}

Tensor Weights::concatenate(const std::vector<Tensor>& parts, int64_t axis) { return at::cat(parts, axis); }

Tensor Weights::pad(const Tensor& tensor, int64_t axis, int64_t before, int64_t after) {
  std::vector<int64_t> margins(2 * (tensor.dim() - 1 - axis));  // From the last axis back.
  margins.insert(margins.end(), {before, after});
  return at::constant_pad_nd(tensor, margins);
}

Tensor Backend::norm(const Tensor& x, const Norm& layer) const {
  return at::layer_norm(x, {x.size(-1)}, (*weights)[layer.weight], (*weights)[layer.bias], layer.eps);
}

Tensor Backend::first_tokens(const Tokens<Tensor>& x, int64_t count) {
  check_tokens("pooling", x, x.values.size(-1));
  return x.values.narrow(1, 0, count).flatten(1);
}

Tensor Backend::patch_mean(const Tokens<Tensor>& x) {
  check_tokens("pooling", x, x.values.size(-1));
  return x.values.slice(1, x.layout.leading).mean(1);
}

Tensor Backend::side_by_side(const Tensor& left, const Tensor& right) { return at::cat({left, right}, 1); }

Tensor Backend::unit_length(const Tensor& x) {
  return x / at::linalg_vector_norm(x, 2, 1, true).clamp_min(kLeastLength);
}

Tensor Backend::head(const Tensor& features, const Head& layer) const {
  const auto [weight, bias] = head_as_one(*weights, layer);
  expect_batch("the head", features.sizes(), {weight.size(1)});
  return at::linear(features, weight, bias);
}

void Backend::check_images(const Tensor& images, const PatchEmbedding& layer) {
  expect_batch("the embedding", images.sizes(), {layer.image_height(), layer.image_width(), layer.channels});
}

void Backend::check_tokens(const char* operation, const Tokens<Tensor>& x, int64_t width) {
  expect_batch(operation, x.values.sizes(), {x.layout.tokens(), width});
}

}  // namespace vit::ops
