// With one query per head, keys and values need not be formed. For normed tokens n:
//   score(t) = q . (Wk n_t + bk) = (q Wk) . n_t + a constant that the softmax ignores
//   context  = sum_t p_t (Wv n_t + bv) = Wv (sum_t p_t n_t) + (sum_t p_t) bv
// so a token costs 2 * heads * width multiplications instead of 2 * width^2. Under dropout, sum_t p_t is not 1.
// The norm's weight and bias move onto the same short vectors, so the tokens are only standardised, and only once.

#include <algorithm>
#include <numeric>

#include "kernels/embed.h"
#include "kernels/steps.h"

namespace vit::kernels {
namespace {

class ClassAttention : public Layer {
 public:
  /// With `embed`, x is its input.
  ClassAttention(const AttentionSpec& spec, std::unique_ptr<Embed> embed)
      : spec_(spec),
        embed_(std::move(embed)),
        heads_(spec.heads),
        width_(spec.projection.weight.rows),
        residual_(spec.norm, spec.branch, width_),
        norm_sums_({spec.norm.weight.grad, spec.norm.bias.grad}, width_) {}

  bool reads_input_again() const override { return false; }

  void forward(const Matrix& x, const Matrix& y, bool training) override {
    const int64_t images = y.rows;
    expect_shape("class attention's output", y, images, width_);
    first_tokens_ = Buffer(Type::f32, images, width_);
    if (embed_) {
      embed_->begin(x, images, training);
      embed_->write_first_tokens(first_tokens_);
    } else {
      expect_shape("class attention's input", x, images * spec_.tokens, width_);
      copy(x.every(spec_.tokens), first_tokens_);
    }
    const Range all{0, images};
    if (training) {
      residual_.keep_values(images);
      units_ = Buffer(spec_.compute, images * spec_.tokens, width_);
    }
    inverse_deviations_.resize(images * spec_.tokens);
    pooled_units_ = Buffer(Type::f32, images * heads_, width_);
    normed_ = Buffer(Type::f32, images, width_);
    query_ = Buffer(Type::f32, images, width_);
    context_ = Buffer(Type::f32, images, width_);
    probes_ = Buffer(Type::f32, images * heads_, width_);
    pooled_ = Buffer(Type::f32, images * heads_, width_);
    weights_ = Buffer(spec_.compute, images * heads_, spec_.tokens);
    kept_.resize(images * heads_);

    residual_.normalize(first_tokens_, all, normed_);
    by_rows(heads_, [&](Range heads) {
      make_queries(span(heads));
      multiply(narrow(query_, heads), of_weights(spec_.qkv.weight, heads, kKey), wide(probes_, heads));
    });
    parallel_for(images, [&](int64_t image) {
      const Buffer scratch(Type::f32, embed_ ? spec_.tokens : 0, width_);
      if (embed_) embed_->write_tokens(x, image, scratch);
      pool(embed_ ? Matrix(scratch) : x.slice(tokens_of(image)), image);
    });
    by_rows(heads_, [&](Range heads) {
      multiply(wide(pooled_, heads), transposed(of_weights(spec_.qkv.weight, heads, kValue)), narrow(context_, heads));
      for (int64_t head = heads.first; head < heads.first + heads.count; ++head) {
        add_bias(spec_.qkv.bias.value, span({head, 1}, kValue), context_.columns(span({head, 1})), &kept_[head]);
      }
    });
    const Buffer value = residual_.value_buffer(all);
    by_rows(width_, [&](Range outputs) {
      multiply(context_, transposed(spec_.projection.weight.slice(outputs)), value.columns(outputs));
      add_bias(spec_.projection.bias.value, outputs, value.columns(outputs), nullptr);
    });
    residual_.join(pools() ? Matrix() : Matrix(first_tokens_), all, value, y);
  }

  void backward(const Matrix& /*x*/, const Matrix& dy, const Matrix& dx) override {
    const int64_t images = dy.rows;
    const Range all{0, images};
    const Buffer d_value(Type::f32, images, width_);
    const Buffer d_pooled(Type::f32, images * heads_, width_);
    const Buffer d_probes(Type::f32, images * heads_, width_);
    const Buffer d_context(Type::f32, images, width_);
    const Buffer d_query(Type::f32, images, width_);
    std::vector<float> d_kept(images * heads_);

    residual_.join_backward(dy, all, d_value);
    spec_.projection.add_gradients(context_, d_value);
    by_rows(heads_, [&](Range heads) {
      multiply(d_value, spec_.projection.weight.columns(span(heads)), d_context.columns(span(heads)));
      add_to_weight_grad(narrow(d_context, heads), wide(pooled_, heads), heads, kValue);
      multiply(narrow(d_context, heads), of_weights(spec_.qkv.weight, heads, kValue), wide(d_pooled, heads));
      for (int64_t i = 0; i < heads.count && spec_.qkv.bias.value != nullptr; ++i) {
        value_bias_backward(heads.first + i, d_context.columns(span({heads.first + i, 1})), d_kept);
      }
    });
    // `d_tokens` is empty to have the gradient in scratch memory.
    const auto token_gradients = [&](int64_t image, const Matrix& d_tokens) {
      Buffer d_units(Type::f32, spec_.tokens, width_);
      pool_backward(image, d_pooled, d_kept, d_probes, d_units);
      standardize_backward(units_.slice(tokens_of(image)), &inverse_deviations_[image * spec_.tokens], d_units,
                           d_tokens ? d_tokens : Matrix(d_units));
      return d_units;
    };
    if (embed_) {
      embed_->share_backward(images, [&](int64_t part, Range own) {
        // The latest image is the likeliest to be in cache.
        for (int64_t image = own.first + own.count - 1; image >= own.first; --image)
          embed_->take_gradients(part, {image, 1}, token_gradients(image, {}), {});
      });
    } else {
      parallel_for(images, [&](int64_t image) { token_gradients(image, dx.slice(tokens_of(image))); });
    }
    by_rows(heads_, [&](Range heads) {
      const Matrix d_heads = d_query.columns(span(heads));
      add_to_weight_grad(narrow(query_, heads), wide(d_probes, heads), heads, kKey);
      multiply(wide(d_probes, heads), transposed(of_weights(spec_.qkv.weight, heads, kKey)), narrow(d_query, heads));
      if (!pools() && spec_.qkv.weight_grad)
        multiply_add(transposed(d_heads), normed_, spec_.qkv.weight_grad.slice(span(heads)));
      if (query_bias().grad != nullptr) add_column_sums(d_heads, query_bias().grad + span(heads).first);
    });
    if (!pools()) first_token_backward(d_query, dy, dx);
    residual_.finish_backward();
    norm_sums_.finish();
  }

 private:
  enum Part : uint8_t { kQuery, kKey, kValue };

  int64_t head_size() const { return width_ / heads_; }
  Range span(Range heads, Part part = kQuery) const {
    const int place = pools() && part != kQuery ? part - 1 : part;
    return {place * width_ + heads.first * head_size(), heads.count * head_size()};
  }

  bool pools() const { return spec_.learned_query.value != nullptr; }
  const Parameter& query_bias() const { return pools() ? spec_.learned_query : spec_.qkv.bias; }

  void make_queries(Range columns) const {
    const Matrix queries = query_.columns(columns);
    if (pools()) {
      for (int64_t image = 0; image < queries.rows; ++image) std::fill_n(queries.row(image), columns.count, 0.0F);
    } else {
      multiply(normed_, transposed(spec_.qkv.weight.slice(columns)), queries);
    }
    add_bias(query_bias().value, columns, queries, nullptr);
  }

  /// The first token also reaches the output as the query and through the residual.
  void first_token_backward(const Matrix& d_query, const Matrix& dy, const Matrix& dx) {
    const Buffer d_normed(Type::f32, dy.rows, width_);
    const Buffer d_first(Type::f32, dy.rows, width_);
    by_rows(width_, [&](Range inputs) {
      multiply(d_query, spec_.qkv.weight.slice({0, width_}).columns(inputs), d_normed.columns(inputs));
    });
    residual_.normalize_backward(first_tokens_, {0, dy.rows}, d_normed, dy, d_first);
    if (embed_) {
      embed_->take_first_gradients(d_first);
    } else {
      add_branch(dx.every(spec_.tokens), d_first, {}, dx.every(spec_.tokens));
    }
  }

  // Stacks with one matrix per head: [head size, width], [images, head size] and [images, width].
  Operand of_weights(const Matrix& qkv, Range heads, Part part) const {
    return stacked(qkv.slice(span({heads.first, 1}, part)), heads.count, head_size() * qkv.stride);
  }
  Operand narrow(const Matrix& per_image, Range heads) const {
    return stacked(per_image.columns(span({heads.first, 1})), heads.count, head_size());
  }
  Operand wide(const Matrix& per_head, Range heads) const {
    return stacked(per_head.every(heads_, heads.first), heads.count, per_head.stride);
  }

  Range heads_of(int64_t image) const { return {image * heads_, heads_}; }
  Range tokens_of(int64_t image) const { return {image * spec_.tokens, spec_.tokens}; }

  /// Adds bias[part] to each image's row, times that image's share (one every `heads` floats) if there are shares.
  void add_bias(const float* bias, Range part, const Matrix& out, const float* shares) const {
    if (bias == nullptr) return;
    for (int64_t image = 0; image < out.rows; ++image) {
      const float share = shares != nullptr ? shares[image * heads_] : 1;
      for (int64_t i = 0; i < part.count; ++i) out.row(image)[i] += share * bias[part.first + i];
    }
  }

  void add_to_weight_grad(const Operand& per_output, const Operand& per_input, Range heads, Part part) const {
    if (spec_.qkv.weight_grad)
      multiply_add(transposed(per_output), per_input, of_weights(spec_.qkv.weight_grad, heads, part));
  }

  void value_bias_backward(int64_t head, const Matrix& d_context, std::vector<float>& d_kept) const {
    const Range part = span({head, 1}, kValue);
    for (int64_t image = 0; image < d_context.rows; ++image) {
      const float* grad = d_context.row(image);
      const int64_t row = image * heads_ + head;
      d_kept[row] = std::inner_product(grad, grad + part.count, spec_.qkv.bias.value + part.first, 0.0F);
      if (spec_.qkv.bias.grad == nullptr) continue;
      for (int64_t i = 0; i < part.count; ++i) spec_.qkv.bias.grad[part.first + i] += kept_[row] * grad[i];
    }
  }

  /// out = in * the norm's weight, row by row.
  void weigh(const Matrix& in, const Matrix& out) const {
    const Buffer weighed(Type::f32, in.rows, width_);
    add_branch({}, in, {.layer_scale = spec_.norm.weight}, weighed);
    copy(weighed, out);
  }

  void pool(const Matrix& tokens, int64_t image) {
    const Range rows = heads_of(image);
    const Buffer units = units_.rows_or_scratch(tokens_of(image), spec_.compute, width_);
    const Buffer probes(spec_.compute, heads_, width_);
    const Buffer scores(Type::f32, heads_, spec_.tokens);
    const Buffer dropped(spec_.compute, heads_, spec_.tokens);
    standardize(tokens, spec_.norm.eps, units, &inverse_deviations_[image * spec_.tokens]);
    weigh(probes_.slice(rows), probes);
    multiply(probes, transposed(units), scores);
    softmax(scores, spec_.scale, weights_.slice(rows));
    copy(weights_.slice(rows), dropped, spec_.dropout.from(rows.first));
    row_sums(dropped, &kept_[rows.first]);
    multiply(dropped, units, pooled_units_.slice(rows));
    weigh(pooled_units_.slice(rows), pooled_.slice(rows));
    add_branch(pooled_.slice(rows), norm_bias_rows(), {.row_scale = &kept_[rows.first]}, pooled_.slice(rows));
  }

  /// The norm's bias, once for each head.
  Matrix norm_bias_rows() const { return {const_cast<float*>(spec_.norm.bias.value), Type::f32, heads_, width_, 0}; }

  void pool_backward(int64_t image, const Matrix& d_pooled, const std::vector<float>& d_kept, const Matrix& d_probes,
                     const Matrix& d_units) {
    const Range rows = heads_of(image);
    const Range upper{0, heads_};
    const Range lower{heads_, heads_};
    const Dropout dropout = spec_.dropout.from(rows.first);
    const Matrix units = units_.slice(tokens_of(image));
    // Stacked, so that one product gives the tokens' gradient through both of their uses.
    const Buffer per_token(spec_.compute, 2 * heads_, spec_.tokens);  // dropped weights; d_scores
    const Buffer per_channel(spec_.compute, 2 * heads_, width_);      // d_pooled; probes
    const Buffer d_weights(Type::f32, heads_, spec_.tokens);
    const Buffer d_weighed_probes(Type::f32, heads_, width_);
    weigh(d_pooled.slice(rows), per_channel.slice(upper));
    weigh(probes_.slice(rows), per_channel.slice(lower));
    copy(weights_.slice(rows), per_token.slice(upper), dropout);
    multiply(per_channel.slice(upper), transposed(units), d_weights);
    if (dropout.rate > 0) {  // Otherwise both biases add a constant per row, which the softmax ignores.
      for (int64_t head = 0; head < heads_; ++head) {
        const float* grad = d_pooled.row(rows.first + head);
        const float by_biases =
            std::inner_product(grad, grad + width_, spec_.norm.bias.value, d_kept[rows.first + head]);
        for (float& each : std::span(d_weights.row(head), spec_.tokens)) each += by_biases;
      }
      copy(d_weights, d_weights, dropout);
    }
    softmax_backward(weights_.slice(rows), d_weights, spec_.scale, per_token.slice(lower));
    multiply(per_token.slice(lower), units, d_weighed_probes);
    multiply(transposed(per_token), per_channel, d_units);

    // The norm's weight scaled the probes and the pooled units; its bias came in once for each kept weight.
    const Matrix sums = norm_sums_.part(units);
    const Branch weight{.layer_scale = spec_.norm.weight};

    add_branch_backward(d_weighed_probes, probes_.slice(rows), weight, d_probes.slice(rows), sums);
    add_branch_backward(d_pooled.slice(rows), pooled_units_.slice(rows), weight, d_weighed_probes, sums);
    const Matrix d_bias{sums.row(1), Type::f32, heads_, width_, 0};
    add_branch(d_bias, d_pooled.slice(rows), {.row_scale = &kept_[rows.first]}, d_bias);
  }

  AttentionSpec spec_;
  std::unique_ptr<Embed> embed_;
  int64_t heads_;
  int64_t width_;
  Residual residual_;
  TileSums norm_sums_;
  Buffer first_tokens_;  // [images, width]
  Buffer units_;         // [images * tokens, width]
  std::vector<float> inverse_deviations_;
  Buffer pooled_units_;      // [images * heads, width]
  Buffer normed_;            // [images, width], the first tokens
  Buffer query_;             // [images, width]
  Buffer probes_;            // [images * heads, width]: q Wk
  Buffer weights_;           // [images * heads, tokens], before dropout
  std::vector<float> kept_;  // [images * heads]: sum_t p_t
  Buffer pooled_;            // [images * heads, width]: sum_t p_t n_t
  Buffer context_;           // [images, width]
};

}  // namespace

std::unique_ptr<Layer> make_class_attention(const AttentionSpec& spec) {
  return std::make_unique<ClassAttention>(spec, nullptr);
}

std::unique_ptr<Layer> make_embedding_class_attention(const EmbedSpec& embed, const AttentionSpec& spec) {
  return std::make_unique<ClassAttention>(spec, std::make_unique<Embed>(embed));
}

}  // namespace vit::kernels
