#include "runtime/slopes.h"

#include <deque>
#include <numeric>
#include <ranges>

#include "model/forward.h"
#include "runtime/kernel_backend.h"

namespace vit {
namespace {

using kernels::Buffer;

/// Packs the matrices again from their fp32 values, in both directions: int8 has no gradients.
class WithBackwardWeights : public KernelBackend {
 public:
  using KernelBackend::KernelBackend;

  kernels::Linear matrix(const Linear& layer, Packing packing) override {
    kernels::Linear result = KernelBackend::matrix(layer, packing);
    if (packing == Packing::none) return result;
    result.for_forward = packed(transposed(result.weight));
    result.for_backward = packed(result.weight);
    return result;
  }

 private:
  const kernels::Weights* packed(const kernels::Operand& operand) {
    copies_.emplace_back().pack(operand, compute());
    return &copies_.back();
  }

  std::deque<kernels::PackedWeights> copies_;
};

void add_to(const kernels::Matrix& sum, const kernels::Matrix& more) { kernels::add_branch(sum, more, {}, sum); }

/// A backend for one image that notes how to take each operation back. Its gradients start at zero.
class Tape {
 public:
  using Value = TokenSlopes;

  explicit Tape(const PreparedWeights& weights) : weights_(&weights), kernels_(weights) {}

  static Value with_slopes(const Buffer& values) { return {values, zeros(values.rows, values.cols)}; }

  Value attention(const Tokens<Value>& x, const Attention& layer) {
    return run(attention_layer(kernels_, layer, x.layout), x.values, layer.output_layout(x.layout).tokens());
  }

  Value mlp(const Tokens<Value>& x, const Mlp& layer) {
    return run(kernels::make_mlp(mlp_spec(kernels_, layer, x.layout)), x.values, x.layout.tokens());
  }

  Value norm(const Value& x, const Norm& layer) {
    return note(kernels_.norm(x.tokens, layer), [x, spec = norm_spec(kernels_, layer)](const Buffer& dy) {
      kernels::layer_norm_backward(x.tokens, spec, dy, {}, x.slopes, zeros(2, dy.cols));
    });
  }

  Value first_tokens(const Tokens<Value>& x, int64_t count) {
    return note(KernelBackend::first_tokens({x.values.tokens, x.layout}, count), [x, count](const Buffer& dy) {
      add_to(x.values.slopes.slice({0, count}), kernels::dense(dy.row(0), count, dy.cols / count));
    });
  }

  Value patch_mean(const Tokens<Value>& x) {
    return note(KernelBackend::patch_mean({x.values.tokens, x.layout}), [x](const Buffer& dy) {
      for (float& slope : std::span(dy.row(0), dy.cols)) slope /= static_cast<float>(x.layout.patches);
      for (int64_t i = x.layout.leading; i < x.layout.tokens(); ++i) add_to(x.values.slopes.slice({i, 1}), dy);
    });
  }

  Value side_by_side(const Value& left, const Value& right) {
    return note(KernelBackend::side_by_side(left.tokens, right.tokens), [left, right](const Buffer& dy) {
      kernels::copy(dy.columns({0, left.tokens.cols}), left.slopes);
      kernels::copy(dy.columns({left.tokens.cols, right.tokens.cols}), right.slopes);
    });
  }

  Value unit_length(const Value& x) {
    const Buffer unit = KernelBackend::unit_length(x.tokens);
    return note(unit, [x, unit](const Buffer& dy) {
      const float along = std::inner_product(dy.row(0), dy.row(0) + dy.cols, unit.row(0), 0.0F);
      const float length = length_of(x.tokens, 0);
      for (int64_t i = 0; i < dy.cols; ++i) x.slopes.row(0)[i] = (dy.row(0)[i] - along * unit.row(0)[i]) / length;
    });
  }

  Value head(const Value& x, const Head& layer) {
    return note(kernels_.head(x.tokens, layer),
                [this, x](const Buffer& dy) { kernels::multiply(dy, matrix_of(weights_->head_weight), x.slopes); });
  }

  /// Once the last result's slopes are set.
  void backward() const {
    for (const auto& step : steps_ | std::views::reverse) step();
  }

 private:
  Value note(const Buffer& result, const std::function<void(const Buffer& dy)>& take_back) {
    Value y = with_slopes(result);
    steps_.emplace_back([y, take_back] { take_back(y.slopes); });
    return y;
  }

  Value run(const std::shared_ptr<kernels::Layer>& layer, const Value& x, int64_t rows) {
    const Buffer y = Buffer::dense(kernels::Type::f32, rows, x.tokens.cols);
    layer->forward(x.tokens, y, /*training=*/true);
    return note(y, [layer, x](const Buffer& dy) { layer->backward(x.tokens, dy, x.slopes); });
  }

  const PreparedWeights* weights_;
  WithBackwardWeights kernels_;
  std::vector<std::function<void()>> steps_;
};

}  // namespace

std::vector<TokenSlopes> token_slopes(const Network& network, const Image& input,
                                      const std::function<std::vector<float>(std::span<const float>)>& differentiate) {
  const Architecture& model = network.architecture();
  const int64_t first = std::max<int64_t>(0, model.depth() - kExplainedBlocks);
  KernelBackend backend(network.weights());
  const Forward before(model, backend);
  const Tokens<Buffer> start = before.blocks(before.embed(stacked_pixels({&input, 1})), 0, first);

  std::vector<TokenSlopes> found;
  Tape tape(network.weights());
  const Forward<Tape> after(model, tape, [&](int64_t, const TokenSlopes& tokens) { found.push_back(tokens); });
  const TokenSlopes outputs =
      after.head(after.pool(after.blocks({Tape::with_slopes(start.values), start.layout}, first, model.depth())));
  std::ranges::copy(differentiate({outputs.tokens.row(0), outputs.tokens.row(1)}), outputs.slopes.row(0));
  tape.backward();
  return found;
}

}  // namespace vit
