#pragma once

#include <map>
#include <string>
#include <vector>

#include "ops/ops.h"

namespace vit {

using at::Tensor;

/// Tensors by timm's names.
using StateDict = std::map<std::string, Tensor>;

enum class ParameterKind : uint8_t { token, kernel, matrix, bias, norm_weight, norm_bias, layer_scale };

struct Parameter {
  std::string name;
  std::vector<int64_t> shape;
  ParameterKind kind;
  int64_t layer;  ///< 0 for the embedding, then one for each block, then the final norm and the head.
  int64_t fan_in;
  Tensor* tensor;
};

/// The Vision Transformer. It has no weights until load() gives it some.
class Vit {
 public:
  /// With no classes there is no head.
  Vit(const ModelSettings& settings, const PreprocessSettings& preprocess, int64_t classes);
  Vit(const Vit&) = delete;
  Vit& operator=(const Vit&) = delete;
  ~Vit() = default;

  const ModelSettings& settings() const { return settings_; }
  const std::vector<Parameter>& parameters() const { return parameters_; }
  int64_t parameter_count() const;
  int64_t classes() const { return head_.bias.defined() ? head_.bias.size(0) : 0; }
  c10::Device device() const { return positions_.device(); }

  /// Strict: lists every missing, surplus and misshapen tensor. It shares memory with `weights` where it can.
  void load(const StateDict& weights, c10::Device device = at::kCPU);
  StateDict state_dict() const;

  /// Makes the logits `features * weight^T + bias`, whichever way the head is stored.
  void set_head(const Tensor& weight, const Tensor& bias);

  /// Trains everything from this layer up, and nothing below.
  void train_from_layer(int64_t layer);

  /// uint8 [images, side, side, channels] to logits.
  Tensor forward(const Tensor& images, const ops::Pass& pass) const { return head(features(images, pass)); }

  /// What the head reads: [images, feature_dim].
  Tensor features(const Tensor& images, const ops::Pass& pass) const;

  Tensor embed(const Tensor& images, const ops::Pass& pass) const;
  Tensor blocks(Tensor tokens, int64_t first, int64_t end, const ops::Pass& pass) const;
  Tensor pool(const Tensor& tokens) const;
  Tensor head(const Tensor& features) const;

  // The layers themselves, for exports.
  struct Block {
    ops::Attention attention;
    ops::Mlp mlp;
  };
  const ops::Embed& embedding() const { return embed_; }
  const Block& block(int64_t index) const { return blocks_[index]; }
  const ops::Norm& final_norm() const { return norm_; }
  /// [tokens, width]: the leading tokens and the positions.
  Tensor token_table() const;
  ops::Queries queries(int64_t block) const;
  /// The weight and the bias that set_head takes.
  std::pair<Tensor, Tensor> head_as_one() const;

 private:
  void declare_embedding(const PreprocessSettings& preprocess);
  void declare_block(int64_t index);
  void declare(Tensor& tensor, const std::string& name, std::vector<int64_t> shape, ParameterKind kind,
               int64_t fan_in = 0);
  void declare(ops::Linear& linear, const std::string& name, const std::vector<int64_t>& shape, bool bias = true);
  void declare(ops::Norm& norm, const std::string& name, int64_t width);

  ModelSettings settings_;
  std::vector<Parameter> parameters_;
  int64_t layer_ = 0;  // Of the parameters being declared.

  Tensor class_token_;
  Tensor distillation_token_;
  Tensor registers_;
  Tensor positions_;
  ops::Embed embed_;
  std::vector<Block> blocks_;
  ops::Norm norm_;
  ops::Linear head_;
  ops::Linear distillation_head_;
};

StateDict clone(const StateDict& tensors);

/// Random weights in the manner of settings().init. Each tensor has a stream of its own, keyed by seed and name.
StateDict initial_weights(const Vit& model, int64_t seed, int64_t from_layer = 0);

}  // namespace vit
