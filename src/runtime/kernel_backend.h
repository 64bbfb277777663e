#pragma once

#include <span>

#include "runtime/prepared.h"

namespace vit {

/// The runtime's backend for model/forward.h. A Value is dense: fp32 [images * tokens, width], or for pixels uint8
/// [images * height, width * channels].
class KernelBackend : public Bindings {
 public:
  using Value = kernels::Buffer;

  explicit KernelBackend(const PreparedWeights& weights) : weights_(&weights) {}

  Value embed(const Value& images, const PatchEmbedding& layer);
  Value embed_and_attend(const Value& images, const PatchEmbedding& embedding, const Attention& layer);
  Value attention(const Tokens<Value>& x, const Attention& layer);
  Value mlp(const Tokens<Value>& x, const Mlp& layer);
  Value norm(const Value& x, const Norm& layer);
  static Value first_tokens(const Tokens<Value>& x, int64_t count);
  static Value patch_mean(const Tokens<Value>& x);
  static Value side_by_side(const Value& left, const Value& right);
  static Value unit_length(const Value& x);
  Value head(const Value& features, const Head& layer) const;

  kernels::Type compute() const override { return weights_->compute; }
  kernels::Parameter parameter(ParameterId id) override { return {weights_->values[id].floats().data()}; }
  kernels::Linear matrix(const Linear& layer, Packing packing) override;

 private:
  kernels::EmbedSpec embed_spec(const PatchEmbedding& layer);

  const PreparedWeights* weights_;
};

/// Images of one size, as one Value.
kernels::Buffer stacked_pixels(std::span<const Image> images);

/// Of an fp32 row, but never 0.
float length_of(const kernels::Matrix& rows, int64_t row);

/// fp32, dense.
kernels::Buffer zeros(int64_t rows, int64_t cols);

}  // namespace vit
