#pragma once

#include <optional>
#include <vector>

#include "config/settings.h"
#include "model/layout.h"

// The layers of a ViT. They hold no numbers: each names its parameters, which a backend keeps in a form of its own.

namespace vit {

/// A place in Architecture::parameters.
using ParameterId = size_t;

/// A matrix [outputs, inputs], or a convolution's kernel, whose inputs are a window's pixels and channels.
struct Linear {
  ParameterId weight = 0;
  std::optional<ParameterId> bias;
  int64_t outputs = 0;
  int64_t inputs = 0;
};

struct Norm {
  ParameterId weight = 0;
  ParameterId bias = 0;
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
  std::optional<ParameterId> layer_scale;
  Dropout drop_path;
};

/// One stage of a convolutional stem: 3x3 with stride 2, a norm over each pixel's channels, and GELU.
struct Convolution {
  Linear kernel;
  Norm norm;
};

/// From uint8 [images, height, width, channels] to tokens.
struct PatchEmbedding {
  Layout layout;
  int64_t channels = 0;
  std::vector<double> mean;  ///< Per channel, of pixels / 255.
  std::vector<double> stddev;
  std::vector<Convolution> stem;
  int64_t window = 0;  ///< The projection's side and stride.
  Linear projection;
  std::vector<ParameterId> leading_tokens;
  ParameterId positions = 0;
  bool leading_have_positions = true;
  Dropout dropout;

  int64_t patch_size() const { return window << stem.size(); }
  int64_t image_height() const { return layout.rows * patch_size(); }
  int64_t image_width() const { return layout.columns * patch_size(); }
};

enum class Queries : uint8_t { all, first };

/// x + branch(attention(norm(x))), for all tokens or for the first alone.
struct Attention {
  Norm norm;
  Linear qkv;
  Linear projection;
  int64_t heads = 1;
  double scale = 1;
  Dropout dropout;
  Branch branch;
  Queries queries = Queries::all;
  /// To pool with: it asks in place of the first token. qkv then makes only keys and values, and x is not added.
  std::optional<ParameterId> learned_query;

  Layout output_layout(const Layout& input) const { return queries == Queries::all ? input : input.first_token_only(); }
};

/// x + branch(down(activation(up(norm(x))))).
struct Mlp {
  Norm norm;
  Linear up;
  Linear down;
  Activation activation = Activation::gelu;
  Dropout dropout;
  Branch branch;
};

struct Block {
  Attention attention;
  Mlp mlp;
};

/// Shorter features are divided by this instead of their length.
constexpr float kLeastLength = 1e-12F;

/// One linear map; or for distilled DeiT one for each of its two tokens, whose outputs are averaged.
struct Head {
  std::vector<Linear> parts;
};

}  // namespace vit
