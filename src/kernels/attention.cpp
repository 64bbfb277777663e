#include <numeric>

#include "kernels/layers.h"
#include "kernels/steps.h"

namespace vit::kernels {
namespace {

/// Scores per task, so that they stay in cache between the two products.
constexpr int64_t kMostScores = 80'000;

class Attention : public Layer {
 public:
  explicit Attention(const AttentionSpec& spec)
      : spec_(spec), width_(spec.projection.weight.rows), residual_(spec.norm, spec.branch, width_) {}

  void forward(const Matrix& x, const Matrix& y, bool training) override {
    const Type type = spec_.compute;
    if (training) {
      qkv_ = Buffer(type, x.rows, 3 * width_);
      weights_ = Buffer(type, x.rows * spec_.heads, spec_.tokens);
      context_ = Buffer(type, x.rows, width_);
      residual_.keep_values(x.rows);
    }
    for_each_image_group(x.rows / spec_.tokens, spec_.tokens, [&](Range images) {
      const Range group = rows_of(images);
      const Buffer qkv = qkv_.rows_or_scratch(group, type, 3 * width_);
      const Buffer context = context_.rows_or_scratch(group, type, width_);
      for_each_tile(group.count, [&](Range tile) {
        const Buffer normed(type, tile.count, width_);
        residual_.normalize(x, within(group, tile), normed);
        spec_.qkv.forward(normed, qkv.slice(tile));
      });
      attend(images, qkv, context);
      for_each_tile(group.count, [&](Range tile) {
        const Buffer value = residual_.value_buffer(within(group, tile));
        spec_.projection.forward(context.slice(tile), value);
        residual_.join(x, within(group, tile), value, y);
      });
    });
  }

  void backward(const Matrix& x, const Matrix& dy, const Matrix& dx) override {
    const Type type = spec_.compute;
    const Buffer d_value(type, x.rows, width_);
    const Buffer d_qkv(type, x.rows, 3 * width_);
    const Buffer normed(type, x.rows, width_);
    for_each_image_group(x.rows / spec_.tokens, spec_.tokens, [&](Range images) {
      const Range group = rows_of(images);
      const Buffer d_context(type, group.count, width_);
      for_each_tile(group.count, [&](Range tile) {
        const Range rows = within(group, tile);
        residual_.join_backward(dy, rows, d_value.slice(rows));
        spec_.projection.backward(d_value.slice(rows), d_context.slice(tile));
      });
      attend_backward(images, d_context, d_qkv.slice(group));
      for_each_tile(group.count, [&](Range tile) {
        const Range rows = within(group, tile);
        const Buffer d_normed(Type::f32, tile.count, width_);
        spec_.qkv.backward(d_qkv.slice(rows), d_normed);
        residual_.normalize_backward(x, rows, d_normed, dy, dx);
        residual_.normalize(x, rows, normed.slice(rows));
      });
    });
    spec_.qkv.add_gradients(normed, d_qkv);
    spec_.projection.add_gradients(context_, d_value);
    residual_.finish_backward();
  }

 private:
  enum Part : uint8_t { kQuery, kKey, kValue };

  Range rows_of(Range images) const { return {images.first * spec_.tokens, images.count * spec_.tokens}; }

  /// One head of one image, [tokens, head size]. Heads are counted through the images of `matrix`.
  Matrix head_of(const Matrix& matrix, int64_t head, Part part = kQuery) const {
    const int64_t size = width_ / spec_.heads;
    return matrix.slice(rows_of({head / spec_.heads, 1})).columns({part * width_ + head % spec_.heads * size, size});
  }

  /// The weights after dropout. `first_row` counts through [images, heads, queries].
  Buffer dropped(const Buffer& weights, int64_t first_row) const {
    if (spec_.dropout.rate == 0) return weights;
    Buffer result(weights.type, weights.rows, weights.cols);
    copy(weights, result, spec_.dropout.from(first_row));
    return result;
  }

  void attend(Range images, const Matrix& qkv, const Matrix& context) const {
    const int64_t tokens = spec_.tokens;
    const int64_t heads = images.count * spec_.heads;
    const int64_t threads = available_threads();
    const int64_t even_split = heads < 4 * threads ? threads / std::gcd(heads, threads) : 1;
    const int64_t bands = std::min(tokens, round_up(ceil_div(tokens * tokens, kMostScores), even_split));
    parallel_for(heads * bands, [&](int64_t task) {
      const int64_t head = task / bands;
      const Range queries = part_of(tokens, bands, task % bands);
      const Range rows{(images.first * spec_.heads + head) * tokens + queries.first, queries.count};
      const Buffer scores(Type::f32, queries.count, tokens);
      const Buffer weights = weights_.rows_or_scratch(rows, spec_.compute, tokens);
      multiply(head_of(qkv, head, kQuery).slice(queries), transposed(head_of(qkv, head, kKey)), scores);
      softmax(scores, spec_.scale, weights);
      multiply(dropped(weights, rows.first), head_of(qkv, head, kValue), head_of(context, head).slice(queries));
    });
  }

  void attend_backward(Range images, const Matrix& d_context, const Matrix& d_qkv) const {
    const int64_t tokens = spec_.tokens;
    const Matrix qkv = qkv_.slice(rows_of(images));
    parallel_for(images.count * spec_.heads, [&](int64_t head) {
      const Range rows{(images.first * spec_.heads + head) * tokens, tokens};
      const Buffer weights = weights_.rows_or_scratch(rows, spec_.compute, tokens);
      const Buffer d_weights(Type::f32, tokens, tokens);
      const Buffer d_scores(spec_.compute, tokens, tokens);
      multiply(head_of(d_context, head), transposed(head_of(qkv, head, kValue)), d_weights);
      if (spec_.dropout.rate > 0) copy(d_weights, d_weights, spec_.dropout.from(rows.first));
      softmax_backward(weights, d_weights, spec_.scale, d_scores);
      multiply(transposed(dropped(weights, rows.first)), head_of(d_context, head), head_of(d_qkv, head, kValue));
      multiply(d_scores, head_of(qkv, head, kKey), head_of(d_qkv, head, kQuery));
      multiply(transposed(d_scores), head_of(qkv, head, kQuery), head_of(d_qkv, head, kKey));
    });
  }

  AttentionSpec spec_;
  int64_t width_;
  Residual residual_;
  Buffer qkv_;      // [rows, 3 * width]
  Buffer weights_;  // [images * heads * tokens, tokens], before dropout
  Buffer context_;  // [rows, width]
};

}  // namespace

std::unique_ptr<Layer> make_attention(const AttentionSpec& spec) { return std::make_unique<Attention>(spec); }

}  // namespace vit::kernels
