#pragma once

#include <functional>

#include "base/error.h"
#include "model/architecture.h"

namespace vit {

/// The forward pass, for every backend: plain ATen, the tuned kernels with gradients, the runtime and the ONNX emitter.
/// A backend has a `Value`, and these operations, of which the first three include their norm, dropout and residual:
///
///   embed(images, PatchEmbedding)        uint8 [images, height, width, channels] to [images, tokens, width]
///   attention(Tokens, Attention)    to [images, tokens or 1, width]
///   mlp(Tokens, Mlp)                to the same shape
///   norm(Value, Norm)               over the last axis
///   first_tokens(Tokens, count)     to [images, count * width]
///   patch_mean(Tokens)              to [images, width]
///   side_by_side(Value, Value)      joins two [images, n] along their rows
///   unit_length(Value)              scales each row of [images, n]
///   head(Value, Head)               [images, features] to [images, outputs]
template <class Backend>
class Forward {
 public:
  using Value = Backend::Value;
  /// Sees the tokens that are about to enter a block.
  using Observer = std::function<void(int64_t block, const Value& tokens)>;

  Forward(const Architecture& model, Backend& backend, Observer observer = {})
      : model_(&model), backend_(&backend), observer_(std::move(observer)) {}

  Value outputs(const Value& images) const { return head(features(images)); }

  Value features(const Value& images) const { return pool(last_tokens(images)); }

  Value outputs_and_features(const Value& images) const {
    const Value pooled = features(images);
    return backend_->side_by_side(head(pooled), pooled);
  }

  Tokens<Value> embed(const Value& images) const {
    return {backend_->embed(images, model_->embedding), model_->layout()};
  }

  Tokens<Value> blocks(Tokens<Value> x, int64_t first, int64_t end) const {
    for (int64_t i = first; i < end; ++i) {
      if (observer_) observer_(i, x.values);
      x = block(std::move(x), model_->blocks.at(i));
    }
    return x;
  }

  Value pool(const Tokens<Value>& x) const {
    const Value features = normed_and_pooled(x);
    return model_->settings.unit_features ? backend_->unit_length(features) : features;
  }

  Value head(const Value& features) const { return backend_->head(features, model_->head); }

 private:
  Tokens<Value> block(Tokens<Value> x, const Block& layers) const {
    x = {backend_->attention(x, layers.attention), layers.attention.output_layout(x.layout)};
    return {backend_->mlp(x, layers.mlp), x.layout};
  }

  Value normed_and_pooled(const Tokens<Value>& x) const {
    if (model_->settings.pool == Pool::attention) return pooled(x);  // Its attention has the norm.
    if (model_->settings.norm_after_pool) return backend_->norm(pooled(x), model_->final_norm);
    return pooled({backend_->norm(x.values, model_->final_norm), x.layout});
  }

  Value pooled(const Tokens<Value>& x) const {
    switch (model_->settings.pool) {
      case Pool::class_token:
        return backend_->first_tokens(x, 1);
      case Pool::mean:
        return backend_->patch_mean(x);
      case Pool::class_and_mean:
        return backend_->side_by_side(backend_->first_tokens(x, 1), backend_->patch_mean(x));
      case Pool::distilled:
        return backend_->first_tokens(x, 2);
      case Pool::attention:
        return backend_->first_tokens(block(x, model_->attention_pool), 1);
    }
    unreachable();
  }

  /// Where the first block serves the class token alone, nothing else reads the patches' tokens. A backend that has
  /// embed_and_attend then never writes them to memory.
  Tokens<Value> last_tokens(const Value& images) const {
    const auto& [attention, mlp] = model_->blocks.front();
    if constexpr (requires { &Backend::embed_and_attend; }) {
      if (attention.queries == Queries::first && model_->embedding.stem.empty()) {
        const Layout layout = model_->layout().first_token_only();
        return {backend_->mlp({backend_->embed_and_attend(images, model_->embedding, attention), layout}, mlp), layout};
      }
    }
    return blocks(embed(images), 0, model_->depth());
  }

  const Architecture* model_;
  Backend* backend_;
  Observer observer_;
};

}  // namespace vit
