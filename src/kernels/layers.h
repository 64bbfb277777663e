#pragma once

#include <memory>

#include "kernels/linear.h"

namespace vit::kernels {

/// One operation on one batch. Token matrices are fp32 [images * tokens, width].
class Layer {
 public:
  Layer() = default;
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
  virtual ~Layer() = default;

  /// With `training`, keeps what backward needs.
  virtual void forward(const Matrix& x, const Matrix& y, bool training) = 0;

  /// If not, backward gets an empty x, and its memory can serve something else meanwhile.
  virtual bool reads_input_again() const { return true; }

  /// Writes dx and adds to the parameters' gradients, where they have any. It uses up what forward kept.
  virtual void backward(const Matrix& x, const Matrix& dy, const Matrix& dx) = 0;
};

/// x is u8 [images * height, width * channels], or what the stem gives: fp32 [images * patches, width].
struct EmbedSpec {
  Type compute = Type::f32;
  int64_t patch = 0;
  int64_t grid_rows = 0;  ///< Of patches.
  int64_t grid_columns = 0;
  std::vector<float> scale;  ///< For u8, per column of a patch.
  std::vector<float> shift;
  Linear projection;  ///< Its columns run over a patch's rows, then columns, then channels.
  Matrix table;       ///< [tokens, width]: the leading tokens, then what is added to each patch.
  Matrix table_grad;  ///< A backward pass needs it.
  Dropout dropout;
};

/// One convolution of the stem, with its norm and GELU. x is u8 pixels or dense fp32 [images * height * width,
/// channels].
struct StemSpec {
  Type compute = Type::f32;
  int64_t height = 0;  ///< Of x; both are even.
  int64_t width = 0;
  std::vector<float> scale;  ///< For u8, per column of an image's line.
  std::vector<float> shift;
  Linear kernel;
  Norm norm;
};

struct AttentionSpec {
  Type compute = Type::f32;
  int64_t tokens = 0;
  int64_t heads = 0;
  float scale = 0;
  Norm norm;
  Linear qkv;
  Linear projection;
  Dropout dropout;  ///< Rows: [images, heads, queries].
  Branch branch;
  Parameter learned_query;  ///< For class attention that pools, as in model/layers.h.
};

struct MlpSpec {
  Type compute = Type::f32;
  Activation activation = Activation::gelu;
  Norm norm;
  Linear up;
  Linear down;
  Dropout dropout;
  Branch branch;
};

std::unique_ptr<Layer> make_embed(const EmbedSpec& spec);
std::unique_ptr<Layer> make_stem_stage(const StemSpec& spec);
std::unique_ptr<Layer> make_attention(const AttentionSpec& spec);
std::unique_ptr<Layer> make_mlp(const MlpSpec& spec);

/// Attention for each image's first token alone: y is [images, width]. It reads no packed weights.
std::unique_ptr<Layer> make_class_attention(const AttentionSpec& spec);

/// The same straight from pixels, for a model of one block. No token is ever written to memory.
std::unique_ptr<Layer> make_embedding_class_attention(const EmbedSpec& embed, const AttentionSpec& spec);

}  // namespace vit::kernels
