#include "runtime/kernel_backend.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace vit {
namespace {

using kernels::Buffer;
using kernels::Type;

Buffer run(const std::unique_ptr<kernels::Layer>& layer, const Buffer& x, int64_t rows, int64_t cols) {
  Buffer y = Buffer::dense(Type::f32, rows, cols);
  layer->forward(x, y, /*training=*/false);
  return y;
}

int64_t images_in(const Tokens<Buffer>& x) { return x.values.rows / x.layout.tokens(); }

}  // namespace

Buffer KernelBackend::embed(const Buffer& images, const PatchEmbedding& layer) {
  const int64_t count = images.rows / layer.image_height();
  Buffer x = images;
  for (size_t stage = 0; stage < layer.stem.size(); ++stage) {
    const kernels::StemSpec spec = stem_spec(*this, layer, stage);
    x = run(kernels::make_stem_stage(spec), x, count * spec.height * spec.width / 4, layer.stem[stage].kernel.outputs);
  }
  return run(kernels::make_embed(embed_spec(layer)), x, count * layer.layout.tokens(), layer.projection.outputs);
}

Buffer KernelBackend::embed_and_attend(const Buffer& images, const PatchEmbedding& embedding, const Attention& layer) {
  return run(
      kernels::make_embedding_class_attention(embed_spec(embedding), attention_spec(*this, layer, embedding.layout)),
      images, images.rows / embedding.image_height(), layer.projection.outputs);
}

Buffer KernelBackend::attention(const Tokens<Buffer>& x, const Attention& layer) {
  return run(attention_layer(*this, layer, x.layout), x.values, images_in(x) * layer.output_layout(x.layout).tokens(),
             layer.projection.outputs);
}

Buffer KernelBackend::mlp(const Tokens<Buffer>& x, const Mlp& layer) {
  return run(kernels::make_mlp(mlp_spec(*this, layer, x.layout)), x.values, x.values.rows, layer.down.outputs);
}

Buffer KernelBackend::norm(const Buffer& x, const Norm& layer) {
  kernels::expect_shape("a norm's input", x, x.rows, weights_->values[layer.weight].size());
  Buffer y = Buffer::dense(Type::f32, x.rows, x.cols);
  kernels::layer_norm(x, norm_spec(*this, layer), y);
  return y;
}

Buffer KernelBackend::first_tokens(const Tokens<Buffer>& x, int64_t count) {
  const int64_t width = x.values.cols;
  Buffer y = Buffer::dense(Type::f32, images_in(x), count * width);
  for (int64_t i = 0; i < count; ++i)
    kernels::copy(x.values.every(x.layout.tokens(), i), y.columns({i * width, width}));
  return y;
}

Buffer KernelBackend::patch_mean(const Tokens<Buffer>& x) {
  Buffer y = zeros(images_in(x), x.values.cols);
  for (int64_t image = 0; image < y.rows; ++image) {
    kernels::add_column_sums(x.values.slice({image * x.layout.tokens() + x.layout.leading, x.layout.patches}),
                             y.row(image));
    for (float& sum : std::span(y.row(image), y.cols)) sum /= static_cast<float>(x.layout.patches);
  }
  return y;
}

Buffer KernelBackend::side_by_side(const Buffer& left, const Buffer& right) {
  Buffer y = Buffer::dense(Type::f32, left.rows, left.cols + right.cols);
  kernels::copy(left, y.columns({0, left.cols}));
  kernels::copy(right, y.columns({left.cols, right.cols}));
  return y;
}

Buffer KernelBackend::unit_length(const Buffer& x) {
  Buffer y = Buffer::dense(Type::f32, x.rows, x.cols);
  for (int64_t row = 0; row < x.rows; ++row) {
    const float length = length_of(x, row);
    for (int64_t i = 0; i < x.cols; ++i) y.row(row)[i] = x.row(row)[i] / length;
  }
  return y;
}

Buffer KernelBackend::head(const Buffer& features, const Head& /*layer*/) const {
  kernels::expect_shape("the head's input", features, features.rows, weights_->head_weight.size(1));
  Buffer y = Buffer::dense(Type::f32, features.rows, weights_->head_bias.size());
  weights_->packed_head.multiply(features, weights_->head_bias.floats().data(), y);
  return y;
}

kernels::Linear KernelBackend::matrix(const Linear& layer, Packing /*packing*/) {
  auto* values = const_cast<float*>(parameter(layer.weight).value);
  return {.weight = kernels::dense(values, layer.outputs, layer.inputs),
          .for_forward = weights_->products[layer.weight].get()};
}

kernels::EmbedSpec KernelBackend::embed_spec(const PatchEmbedding& layer) {
  return vit::embed_spec(*this, layer, {weights_->token_table.floats().data()});
}

Buffer stacked_pixels(std::span<const Image> images) {
  const Image& first = images.front();
  Buffer stack = Buffer::dense(Type::u8, std::ssize(images) * first.height, first.width * first.channels);
  parallel_for(std::ssize(images),
               [&](int64_t i) { std::ranges::copy(images[i].bytes(), stack.row<uint8_t>(i * first.height)); });
  return stack;
}

float length_of(const kernels::Matrix& rows, int64_t row) {
  const float* values = rows.row(row);
  return std::max(kLeastLength, std::sqrt(std::inner_product(values, values + rows.cols, values, 0.0F)));
}

Buffer zeros(int64_t rows, int64_t cols) {
  Buffer buffer = Buffer::dense(Type::f32, rows, cols);
  std::fill_n(buffer.row(0), rows * cols, 0.0F);
  return buffer;
}

}  // namespace vit
