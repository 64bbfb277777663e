#pragma once

#include <string>

#include "model/layers.h"

namespace vit {

enum class ParameterRole : uint8_t {
  leading_token,
  positions,
  stem_kernel,
  patch_projection,
  qkv,
  attention_output,
  mlp_up,
  mlp_down,
  head,
  norm,
  layer_scale,
};

struct Parameter {
  std::string name;  ///< timm's.
  std::vector<int64_t> shape;
  ParameterRole role;
  bool is_bias = false;
  int64_t layer = 0;   ///< 0 for the embedding, then one for each block, then the pooling and the head.
  int64_t fan_in = 0;  ///< Of the linear map that it belongs to, if any.

  int64_t size() const;
  /// The weight of a linear map or a convolution.
  bool is_matrix() const { return fan_in > 0 && !is_bias; }
  /// Such a matrix before the head: nearly all of a model's size.
  bool is_bulky() const { return is_matrix() && role != ParameterRole::head; }
};

/// The tokens of a model with these settings.
Layout layout_of(const ModelSettings& settings);

/// A Vision Transformer's layers, and the parameters that they name. model/forward.h runs it.
struct Architecture {
  /// With no outputs there is no head.
  Architecture(const ModelSettings& model, const PreprocessSettings& preprocess, int64_t output_count);

  const Layout& layout() const { return embedding.layout; }
  int64_t depth() const { return std::ssize(blocks); }
  int64_t parameter_count() const;
  /// The one of that Parameter::layer: after the last, the pooling's.
  const Block& block_at(int64_t layer) const { return layer <= depth() ? blocks.at(layer - 1) : attention_pool; }

  ModelSettings settings;
  int64_t outputs;
  std::vector<Parameter> parameters;
  PatchEmbedding embedding;
  std::vector<Block> blocks;
  Norm final_norm;
  Block attention_pool;  ///< Only with Pool::attention. Its first norm is the final one.
  Head head;
};

}  // namespace vit
