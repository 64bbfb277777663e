#pragma once

#include "kernels/layers.h"
#include "model/layers.h"

// The model's layers in the kernels' terms, for the runtime and for training alike.

namespace vit {

/// Which packed copies of a weight matrix a layer reads: for its own product, and for its input's gradient.
enum class Packing : uint8_t { none, forward, both };

/// Where a backend keeps the numbers that the layers name. Whatever it returns must outlive the layer.
class Bindings {
 public:
  virtual ~Bindings() = default;

  virtual kernels::Type compute() const = 0;
  virtual kernels::Parameter parameter(ParameterId id) = 0;
  /// Without its bias.
  virtual kernels::Linear matrix(const Linear& layer, Packing packing) = 0;

  /// A mask with `groups` times `rows` rows for each image. Outside training there is none.
  virtual kernels::Dropout dropout(const Dropout& /*site*/, int64_t /*groups*/, int64_t /*rows*/) { return {}; }
  /// Likewise for stochastic depth: a factor for each row.
  virtual const float* path_scales(const Dropout& /*drop_path*/, int64_t /*rows*/) { return nullptr; }
};

kernels::Norm norm_spec(Bindings& bindings, const Norm& layer);
kernels::StemSpec stem_spec(Bindings& bindings, const PatchEmbedding& layer, size_t stage);
/// `table` is the token table, [tokens, width].
kernels::EmbedSpec embed_spec(Bindings& bindings, const PatchEmbedding& layer, kernels::Parameter table);
kernels::AttentionSpec attention_spec(Bindings& bindings, const Attention& layer, const Layout& layout);
kernels::MlpSpec mlp_spec(Bindings& bindings, const Mlp& layer, const Layout& layout);

std::unique_ptr<kernels::Layer> attention_layer(Bindings& bindings, const Attention& layer, const Layout& layout);

}  // namespace vit
