// Each tuned operation against its plain fp32 version: values, and the gradients of the input and every parameter.

#include <ATen/core/grad_mode.h>
#include <fmt/format.h>

#include "base/parallel.h"
#include "base/text.h"
#include "kernels/cpu.h"
#include "kernels/quantized.h"
#include "ops/backend.h"
#include "support/tensors.h"

namespace vit::test {
namespace {

struct Case {
  const char* precision;
  int64_t tokens;
  int64_t head_size;
  bool noisy;
};

/// bf16 rounds to 2^-9 at each of about ten places in a row; fp32 differs only in the order of its sums.
constexpr double kBf16Tolerance = 0.02;
constexpr double kFp32Tolerance = 2e-5;

class TunedOps : public testing::TestWithParam<Case> {
 protected:
  static constexpr int64_t kHeads = 3;

  void SetUp() override {
    if (is_bf16() && !kernels::has_native_bf16()) GTEST_SKIP() << "the processor has no bf16";
    at::manual_seed(1);
  }

  static bool is_bf16() { return std::string_view(GetParam().precision) == "bf16"; }
  static int64_t width() { return kHeads * GetParam().head_size; }
  static Dropout dropout(uint64_t site) { return {GetParam().noisy ? 0.25 : 0, site}; }

  Tensor leaf(const Tensor& value) { return leaves_.emplace_back(value.set_requires_grad(true)); }
  ParameterId parameter(const Tensor& value) { return weights_.add(leaf(value)); }
  Norm norm(int64_t size) { return {parameter(1 + at::randn({size}) / 4), parameter(at::randn({size}) / 4), 1e-5}; }
  Linear linear(int64_t out, int64_t in, bool bias = true) {
    return {parameter(at::randn({out, in}) / std::sqrt(in)),
            bias ? std::optional(parameter(at::randn({out}) / 4)) : std::nullopt, out, in};
  }
  Linear convolution(int64_t out, int64_t in, int64_t side) {
    const Tensor kernel = at::randn({out, in, side, side}) / (std::sqrt(in) * static_cast<double>(side));
    return {parameter(kernel.contiguous(at::MemoryFormat::ChannelsLast)), parameter(at::randn({out}) / 4), out,
            in * side * side};
  }
  Branch branch() {
    return {dropout(1), GetParam().noisy ? std::optional(parameter(at::randn({width()}))) : std::nullopt, dropout(2)};
  }
  Tokens<Tensor> tokens() {
    return {leaf(at::randn({kImages, GetParam().tokens, width()}) + 0.5), {1, GetParam().tokens - 1, 1}};
  }
  Attention attention(Queries queries, bool bias = true) {
    return {norm(width()),
            linear(3 * width(), width(), bias),
            linear(width(), width()),
            kHeads,
            1 / std::sqrt(GetParam().head_size),
            dropout(3),
            branch(),
            queries};
  }

  /// Two rows short of square where it can be, with whatever tokens are left over as leading ones.
  PatchEmbedding embedding(int64_t tokens, int64_t channels, int64_t window, std::vector<Convolution> stem = {}) {
    const auto columns = static_cast<int64_t>(std::sqrt(tokens));
    const int64_t rows = std::max<int64_t>(1, columns - (GetParam().noisy ? 2 : 0));
    const int64_t inputs = stem.empty() ? channels : stem.back().kernel.outputs;
    PatchEmbedding layer{.layout = {rows, columns, tokens - rows * columns},
                         .channels = channels,
                         .mean = channels == 3 ? std::vector{0.4, 0.5, 0.6} : std::vector{0.4},
                         .stddev = {0.3},
                         .stem = std::move(stem),
                         .window = window,
                         .projection = convolution(width(), inputs, window),
                         .positions = parameter(at::randn({1, tokens, width()})),
                         .dropout = dropout(4)};
    if (layer.layout.leading > 0) layer.leading_tokens = {parameter(at::randn({1, layer.layout.leading, width()}))};
    return layer;
  }
  static Tensor images_for(const PatchEmbedding& layer) {
    return at::randint(256, {kImages, layer.image_height(), layer.image_width(), layer.channels}, at::kByte);
  }

  /// The thread counts make the work split by image, by row and by column in turn.
  void compare(const std::function<Tensor(const ops::Plain&)>& plain,
               const std::function<Tensor(const ops::Tuned&)>& tuned) {
    const ops::Pass exact{.noise_keys = keys()};
    const auto expected = outputs_and_gradients([&] { return plain({weights_, exact}); });
    const double tolerance = is_bf16() ? kBf16Tolerance : kFp32Tolerance;
    const ops::Pass pass{choose_machine({"cpu", GetParam().precision}, {}, {}).precision, keys()};
    for (const int threads : {1, 2, 3}) {
      const ThreadLimit limit(threads);
      const auto actual = outputs_and_gradients([&] { return tuned({weights_, pass}); });
      for (size_t i = 0; i < expected.size(); ++i) {
        EXPECT_TRUE(close(actual[i], expected[i], tolerance)) << "tensor " << i << " with " << threads << " threads";
      }
      const at::NoGradGuard inference;
      EXPECT_TRUE(close(tuned({weights_, pass}), expected[0], tolerance)) << "inference with " << threads << " threads";
    }
  }

  template <class Operation>
  void compare(const Operation& operation) {
    compare(operation, operation);
  }

  void compare_attention(Queries queries) {
    const Tokens<Tensor> x = tokens();
    const Attention layer = attention(queries, GetParam().tokens != 17);
    const int64_t count = layer.output_layout(x.layout).tokens();
    // The first token of full attention is the oracle, so that the saving itself is what is tested.
    Attention full = layer;
    full.queries = Queries::all;
    compare([&](const ops::Plain& plain) { return (plain.attention(x, full) - x.values).narrow(1, 0, count); },
            [&](const ops::Tuned& tuned) { return tuned.attention(x, layer) - x.values.narrow(1, 0, count); });
  }

  static constexpr int64_t kImages = 4;

 private:
  static std::vector<uint64_t> keys() { return {11, 22, 33, 44}; }

  std::vector<Tensor> outputs_and_gradients(const std::function<Tensor()>& operation) {
    std::vector<Tensor> results;
    for (int repeat = 0; repeat < 2; ++repeat) {  // Gradients must add up over micro-batches.
      const Tensor y = operation();
      at::manual_seed(repeat);
      (y * at::randn(y.sizes())).sum().backward();
      results = {y.detach()};
    }
    for (const Tensor& tensor : leaves_) results.push_back(std::exchange(tensor.mutable_grad(), Tensor()));
    return results;
  }

  std::vector<Tensor> leaves_;
  ops::Weights weights_;
};

TEST_P(TunedOps, Attention) { compare_attention(Queries::all); }

TEST_P(TunedOps, ClassAttention) { compare_attention(Queries::first); }

TEST_P(TunedOps, AttentionPool) {
  if (GetParam().tokens == 1) GTEST_SKIP() << "with one key, the query's gradient is only rounding";
  const Tokens<Tensor> x = tokens();
  const Attention layer{.norm = norm(width()),
                        .qkv = linear(2 * width(), width()),
                        .projection = linear(width(), width()),
                        .heads = width() / GetParam().head_size,
                        .scale = 0.2,
                        .queries = Queries::first,
                        .learned_query = parameter(at::randn({width()}))};
  compare([&](const auto& backend) { return backend.attention(x, layer); });
}

TEST_P(TunedOps, Mlp) {
  const Tokens<Tensor> x = tokens();
  // Rounding flips ReLU's slope near zero, which no tolerance for smooth functions covers.
  const Activation activation = GetParam().head_size == 32 && !is_bf16() ? Activation::relu : Activation::gelu;
  const int64_t hidden = 2 * width() + 7;
  const Mlp layer{norm(width()), linear(hidden, width()), linear(width(), hidden), activation, dropout(3), branch()};
  compare([&](const auto& backend) { return backend.mlp(x, layer) - x.values; });
}

TEST_P(TunedOps, Embed) {
  const PatchEmbedding layer =
      embedding(GetParam().tokens, GetParam().head_size == 32 ? 1 : 3, GetParam().head_size / 16 + 2);
  const Tensor images = images_for(layer);
  compare([&](const auto& backend) { return backend.embed(images, layer); });
}

TEST_P(TunedOps, EmbedAndAttend) {
  const PatchEmbedding first = embedding(std::max<int64_t>(2, GetParam().tokens), 3, 3);
  const Attention second = attention(Queries::first);
  const Tensor images = images_for(first);
  compare([&](const ops::Plain& plain) { return plain.attention({plain.embed(images, first), first.layout}, second); },
          [&](const ops::Tuned& tuned) { return tuned.embed_and_attend(images, first, second); });
}

TEST_P(TunedOps, ConvolutionalStem) {
  const int64_t channels = GetParam().head_size == 32 ? 1 : 3;
  const PatchEmbedding layer = embedding(
      GetParam().tokens, channels, 1, {{convolution(18, channels, 3), norm(18)}, {convolution(32, 18, 3), norm(32)}});
  const Tensor images = images_for(layer);
  compare([&](const auto& backend) { return backend.embed(images, layer); });
}

std::vector<Case> ragged_cases() {
  std::vector<Case> cases;
  for (const auto* precision : {"fp32", "bf16"}) {
    for (const int64_t tokens : {1, 17, 50, 197, 226}) {
      for (const int64_t head_size : {16, 32, 48, 64}) {
        for (const bool noisy : {false, true}) cases.push_back({precision, tokens, head_size, noisy});
      }
    }
    cases.push_back({precision, 401, 20, true});  // Attention in several bands, and tiles within an image.
  }
  return cases;
}

INSTANTIATE_TEST_SUITE_P(Ragged, TunedOps, testing::ValuesIn(ragged_cases()), [](const auto& named) {
  const Case& c = named.param;
  return fmt::format("{}_{}tokens_head{}{}", c.precision, c.tokens, c.head_size, c.noisy ? "_dropout" : "");
});

TEST(Isa, VectorKernelsFollowTheLimit) {
  const std::string limit = environment("ONEDNN_MAX_CPU_ISA");
  if (limit != "AVX2") GTEST_SKIP() << "runs under ONEDNN_MAX_CPU_ISA=AVX2";
  EXPECT_EQ(choose_machine({"cpu"}, {}, {}).precision, Precision::fp32);
  EXPECT_FALSE(kernels::vector_target().starts_with("AVX3"));
}

kernels::Matrix matrix_of(const Tensor& rows) {
  return kernels::dense(rows.data_ptr<float>(), rows.size(0), rows.size(1));
}

TEST(Int8, FollowsFp32DespiteOutlierChannels) {
  at::manual_seed(0);
  choose_machine({"cpu"}, {}, {});
  for (const int64_t width : {100, 256}) {
    Tensor gain = at::ones({width});
    gain.slice(0, 0, width, 50).fill_(30);
    const auto inputs = [&](int64_t rows) { return (at::randn({rows, width}) + 2) * gain; };
    const Tensor weight = at::randn({3 * width, width}) / gain / std::sqrt(width) / 2;
    const Tensor bias = at::randn({3 * width});
    const auto smoothing = kernels::calibrate(matrix_of(weight), bias.data_ptr<float>(), matrix_of(inputs(197)));
    ASSERT_TRUE(smoothing.is_accurate);
    const auto quantized = int8_weights({matrix_of(weight)}, bias.data_ptr<float>(), smoothing);
    const Tensor x = inputs(150);
    const Tensor expected = at::linear(x, weight, bias);
    const Tensor actual = at::empty_like(expected);
    quantized->multiply(matrix_of(x), bias.data_ptr<float>(), matrix_of(actual));
    // With 8-bit operands; one range per row alone would be off by a quarter.
    EXPECT_TRUE(close(actual - actual.mean(0), expected - expected.mean(0), 0.035));
    EXPECT_TRUE(close(actual, expected, 0.014));
  }
}

TEST(Dropout, DropsItsShareAndKeepsTheMean) {
  ops::Weights weights;
  const PatchEmbedding layer{
      .layout = {32, 32},
      .channels = 1,
      .mean = {0},
      .stddev = {1},
      .window = 1,
      .projection = {weights.add(at::zeros({256, 1, 1, 1})), weights.add(at::ones({256})), 256, 1},
      .positions = weights.add(at::zeros({1, 1024, 256})),
      .dropout = {0.3, 5}};
  const Tensor y = ops::Tuned(weights, {.noise_keys = {1, 2}}).embed(at::zeros({2, 32, 32, 1}, at::kByte), layer);
  const Tensor dropped = y.eq(0).to(at::kFloat);
  EXPECT_NEAR(dropped.mean().item<double>(), 0.3, 0.003);
  EXPECT_NEAR(y.mean().item<double>(), 1, 0.005);
  for (const int64_t axis : {0, 1, 2}) {  // Neighbours along every axis are independent.
    EXPECT_NEAR((dropped * dropped.roll({1}, {axis})).mean().item<double>(), 0.09, 0.003) << axis;
  }
}

}  // namespace
}  // namespace vit::test
