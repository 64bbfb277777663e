#include <algorithm>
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
    expect_shape("attention's input", x, x.rows / spec_.tokens * spec_.tokens, width_);
    expect_shape("attention's output", y, x.rows, width_);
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

  /// Neighbouring heads of one image, each [tokens, head size]. Heads are counted through the images of `matrix`.
  Operand heads_of(const Matrix& matrix, Range heads, Part part, Range tokens) const {
    const int64_t size = width_ / spec_.heads;
    const Matrix image = matrix.slice(within(rows_of({heads.first / spec_.heads, 1}), tokens));
    return stacked(image.columns({part * width_ + heads.first % spec_.heads * size, size}), heads.count, size);
  }

  /// Scores or weights, one head's rows after another's.
  static Operand per_head(const Matrix& rows, int64_t heads) {
    return stacked(rows.slice({0, rows.rows / heads}), heads, rows.rows / heads * rows.stride);
  }

  /// Short sequences take several heads in one call, which would otherwise cost as much as its arithmetic.
  int64_t heads_per_task(int64_t images) const {
    int64_t count = std::clamp<int64_t>(kMostScores / 2 / (spec_.tokens * spec_.tokens), 1, spec_.heads);
    while (spec_.heads % count != 0 || (count > 1 && images * spec_.heads / count < available_threads())) --count;
    return count;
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
    const int64_t together = heads_per_task(images.count);
    const int64_t sets = images.count * spec_.heads / together;
    const int64_t threads = available_threads();
    const int64_t even_split = together == 1 && sets < 4 * threads ? threads / std::gcd(sets, threads) : 1;
    const int64_t bands = std::min(tokens, round_up(ceil_div(tokens * tokens, kMostScores), even_split));
    parallel_for(sets * bands, [&](int64_t task) {
      const Range heads{task / bands * together, together};
      const Range all{0, tokens};
      const Range queries = part_of(tokens, bands, task % bands);
      const Range rows{(images.first * spec_.heads + heads.first) * tokens + queries.first, together * queries.count};
      const Buffer scores(Type::f32, rows.count, tokens);
      const Buffer weights = weights_.rows_or_scratch(rows, spec_.compute, tokens);
      multiply(heads_of(qkv, heads, kQuery, queries), transposed(heads_of(qkv, heads, kKey, all)),
               per_head(scores, together));
      softmax(scores, spec_.scale, weights);
      multiply(per_head(dropped(weights, rows.first), together), heads_of(qkv, heads, kValue, all),
               heads_of(context, heads, kQuery, queries));
    });
  }

  void attend_backward(Range images, const Matrix& d_context, const Matrix& d_qkv) const {
    const int64_t tokens = spec_.tokens;
    const int64_t together = heads_per_task(images.count);
    const Matrix qkv = qkv_.slice(rows_of(images));
    parallel_for(images.count * spec_.heads / together, [&](int64_t task) {
      const Range rows{(images.first * spec_.heads + task * together) * tokens, together * tokens};
      const auto of = [&](const Matrix& matrix, Part part = kQuery) {
        return heads_of(matrix, {task * together, together}, part, {0, tokens});
      };
      const Buffer weights = weights_.rows_or_scratch(rows, spec_.compute, tokens);
      const Buffer d_weights(Type::f32, rows.count, tokens);
      const Buffer d_scores(spec_.compute, rows.count, tokens);
      // A product comes first, because it hides the wait for the weights behind its arithmetic.
      multiply(transposed(per_head(dropped(weights, rows.first), together)), of(d_context), of(d_qkv, kValue));
      multiply(of(d_context), transposed(of(qkv, kValue)), per_head(d_weights, together));
      if (spec_.dropout.rate > 0) copy(d_weights, d_weights, spec_.dropout.from(rows.first));
      softmax_backward(weights, d_weights, spec_.scale, d_scores);
      multiply(per_head(d_scores, together), of(qkv, kKey), of(d_qkv, kQuery));
      multiply(transposed(per_head(d_scores, together)), of(qkv, kQuery), of(d_qkv, kKey));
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
