#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <vector>

#include "config/settings.h"

// The operations that a ViT is made of. Each has a plain ATen version, which is its specification and runs on any
// device, and a tuned CPU version; is_tuned chooses. Tokens are fp32 [images, tokens, width].

namespace vit::ops {

using at::Tensor;

/// int8 is for the blocks' matrices, in tuned inference, after calibrate(); the rest is then as for `auto`.
enum class Precision : uint8_t { fp32, bf16, int8 };

/// How one forward pass runs.
struct Pass {
  Precision precision = Precision::fp32;
  /// One random key per image when training. Without them there is no dropout.
  std::vector<uint64_t> noise_keys;
  bool plain_only = false;
  /// Called during the backward pass, once the gradients of that layer and all above it are complete. May be empty.
  std::function<void(int64_t layer)> on_gradients;
};

/// The tuned path's copies of a weight matrix, renewed when the weight changes.
struct PackedCopies;
std::shared_ptr<PackedCopies> no_packed_copies();

struct Linear {
  Tensor weight;         ///< [out, in], or a channels-last convolution kernel.
  Tensor bias;           ///< May be undefined.
  bool fragile = false;  ///< Its errors reach the head nearly undamped, so it is never quantised.
  std::shared_ptr<PackedCopies> packed = no_packed_copies();
};

struct Norm {
  Tensor weight;
  Tensor bias;
  double eps = 0;
};

/// Dropout at one place in the model. `site` keeps its masks apart from those of other places.
struct Dropout {
  double rate = 0;
  uint64_t site = 0;
};

/// What a branch goes through before it is added to the stream.
struct Branch {
  Dropout dropout;
  Tensor layer_scale;  ///< May be undefined.
  Dropout drop_path;
};

struct Convolution {
  Linear kernel;  ///< 3x3, stride 2.
  Norm norm;      ///< Over each pixel's channels.
};

struct Embed {
  std::vector<double> mean;  ///< Per channel, of pixels / 255.
  std::vector<double> stddev;
  std::vector<Convolution> stem;
  Linear projection;  ///< Its stride is its size.
  Dropout dropout;
};

struct Attention {
  Norm norm;
  Linear qkv;
  Linear projection;
  int64_t heads = 1;
  double scale = 1;
  Dropout dropout;
  Branch branch;
};

struct Mlp {
  Norm norm;
  Linear up;
  Linear down;
  Activation activation = Activation::gelu;
  Dropout dropout;
  Branch branch;
};

enum class Queries : uint8_t { all, first };

bool is_tuned(c10::Device device, const Pass& pass);

/// uint8 [images, side, side, channels] to tokens. `table` [tokens, width] holds the leading tokens, and then what is
/// added to each patch.
Tensor embed(const Tensor& images, const Tensor& table, const Embed& layer, const Pass& pass);

/// x + branch(attention(norm(x))), for all tokens or for the first alone.
Tensor attention(const Tensor& x, const Attention& layer, Queries queries, const Pass& pass);

/// attention(embed(images)) for the first token, which must be a leading one.
Tensor embed_and_attend(const Tensor& images, const Tensor& table, const Embed& embedding, const Attention& layer,
                        const Pass& pass);

/// x + branch(mlp(norm(x))).
Tensor mlp(const Tensor& x, const Mlp& layer, const Pass& pass);

Tensor layer_norm(const Tensor& x, const Norm& norm);

/// Weights with their gradients and moments, in step.
struct Trained {
  std::vector<Tensor> weights;
  std::vector<Tensor> grads;
  std::vector<Tensor> first;
  std::vector<Tensor> second;
};

struct AdamStep {
  int64_t index = 0;  ///< From 0.
  double rate = 0;
  double decay = 0;
  bool decoupled = true;  ///< As in AdamW.
  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;
};

/// Also clears the gradients.
void adam(const Trained& tensors, const AdamStep& step, const Pass& pass);

/// Quantises the weights that `forward_pass` uses, for inputs like the one image that it runs at int8.
void calibrate(const std::function<void()>& forward_pass);

/// A CPU tensor on `device`. It goes through pinned memory, so that the caller does not wait for the work queued there.
Tensor sent(const Tensor& tensor, c10::Device device);

/// To be called after writing to a weight behind autograd's back, as fused optimisers do.
void mark_changed(const Tensor& weight);

}  // namespace vit::ops
