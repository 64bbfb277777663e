// Each tuned operation against its plain fp32 version: values, and the gradients of the input and every parameter.

#include <ATen/core/grad_mode.h>
#include <fmt/format.h>

#include "base/parallel.h"
#include "base/text.h"
#include "engine/runtime.h"
#include "kernels/cpu.h"
#include "support/tensors.h"

namespace vit::test {
namespace {

using at::Tensor;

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
  static ops::Dropout dropout(uint64_t site) { return {GetParam().noisy ? 0.25 : 0, site}; }

  Tensor leaf(const Tensor& value) { return leaves_.emplace_back(value.set_requires_grad(true)); }
  ops::Norm norm(int64_t size) { return {leaf(1 + at::randn({size}) / 4), leaf(at::randn({size}) / 4), 1e-5}; }
  ops::Linear linear(int64_t out, int64_t in, bool bias = true) {
    return {leaf(at::randn({out, in}) / std::sqrt(in)), bias ? leaf(at::randn({out}) / 4) : Tensor()};
  }
  ops::Linear convolution(int64_t out, int64_t in, int64_t side) {
    const Tensor kernel = at::randn({out, in, side, side}) / (std::sqrt(in) * static_cast<double>(side));
    return {leaf(kernel.contiguous(at::MemoryFormat::ChannelsLast)), leaf(at::randn({out}) / 4)};
  }
  ops::Branch branch() { return {dropout(1), GetParam().noisy ? leaf(at::randn({width()})) : Tensor(), dropout(2)}; }
  Tensor tokens() { return leaf(at::randn({kImages, GetParam().tokens, width()}) + 0.5); }

  /// The thread counts make the work split by image, by row and by column in turn.
  void compare(const std::function<Tensor(const ops::Pass&)>& operation) {
    const auto expected = outputs_and_gradients(operation, {.noise_keys = keys(), .plain_only = true});
    const double tolerance = is_bf16() ? kBf16Tolerance : kFp32Tolerance;
    for (const int threads : {1, 2, 3}) {
      ops::Pass pass = start_runtime({"cpu", GetParam().precision, threads}).pass();
      pass.noise_keys = keys();
      ASSERT_TRUE(ops::is_tuned(at::kCPU, pass));
      const auto actual = outputs_and_gradients(operation, pass);
      for (size_t i = 0; i < expected.size(); ++i) {
        EXPECT_TRUE(close(actual[i], expected[i], tolerance)) << "tensor " << i << " with " << threads << " threads";
      }
      const at::NoGradGuard inference;
      EXPECT_TRUE(close(operation(pass), expected[0], tolerance)) << "inference with " << threads << " threads";
    }
  }

  void compare_attention(ops::Queries queries) {
    const Tensor x = tokens();
    const ops::Attention layer{norm(width()),
                               linear(3 * width(), width(), GetParam().tokens != 17),
                               linear(width(), width()),
                               kHeads,
                               1 / std::sqrt(GetParam().head_size),
                               dropout(3),
                               branch()};
    compare([&](const ops::Pass& pass) {
      // The first token of full attention is the oracle, so that the saving itself is what is tested.
      const Tensor y = ops::attention(x, layer, pass.plain_only ? ops::Queries::all : queries, pass);
      return queries == ops::Queries::all ? y - x : y.narrow(1, 0, 1) - x.narrow(1, 0, 1);
    });
  }

  static constexpr int64_t kImages = 4;

 private:
  static std::vector<uint64_t> keys() { return {11, 22, 33, 44}; }

  std::vector<Tensor> outputs_and_gradients(const std::function<Tensor(const ops::Pass&)>& operation,
                                            const ops::Pass& pass) {
    std::vector<Tensor> results;
    for (int repeat = 0; repeat < 2; ++repeat) {  // Gradients must add up over micro-batches.
      const Tensor y = operation(pass);
      at::manual_seed(repeat);
      (y * at::randn(y.sizes())).sum().backward();
      results = {y.detach()};
    }
    for (const Tensor& tensor : leaves_) results.push_back(std::exchange(tensor.mutable_grad(), Tensor()));
    return results;
  }

  std::vector<Tensor> leaves_;
};

TEST_P(TunedOps, Attention) { compare_attention(ops::Queries::all); }

TEST_P(TunedOps, ClassAttention) { compare_attention(ops::Queries::first); }

TEST_P(TunedOps, Mlp) {
  const Tensor x = tokens();
  // Rounding flips ReLU's slope near zero, which no tolerance for smooth functions covers.
  const Activation activation = GetParam().head_size == 32 && !is_bf16() ? Activation::relu : Activation::gelu;
  const int64_t hidden = 2 * width() + 7;
  const ops::Mlp layer{norm(width()), linear(hidden, width()), linear(width(), hidden), activation, dropout(3),
                       branch()};
  compare([&](const ops::Pass& pass) { return ops::mlp(x, layer, pass) - x; });
}

TEST_P(TunedOps, Embed) {
  const auto grid = static_cast<int64_t>(std::sqrt(GetParam().tokens));
  const int64_t patch = GetParam().head_size / 16 + 2;
  const int64_t channels = GetParam().head_size == 32 ? 1 : 3;
  const Tensor images = at::randint(256, {kImages, grid * patch, grid * patch, channels}, at::kByte);
  const Tensor table = leaf(at::randn({GetParam().tokens, width()}));
  const auto means = channels == 3 ? std::vector{0.4, 0.5, 0.6} : std::vector{0.4};
  const ops::Embed layer{means, {0.3}, {}, convolution(width(), channels, patch), dropout(1)};
  compare([&](const ops::Pass& pass) { return ops::embed(images, table * 2, layer, pass); });
}

TEST_P(TunedOps, EmbedAndAttend) {
  const auto grid = std::max<int64_t>(1, std::llround(std::sqrt(GetParam().tokens - 1)));
  const Tensor images = at::randint(256, {kImages, grid * 3, grid * 3, 3}, at::kByte);
  const Tensor table = leaf(at::randn({grid * grid + 1, width()}));
  const ops::Embed embedding{{0.4}, {0.3}, {}, convolution(width(), 3, 3), dropout(4)};
  const ops::Attention layer{norm(width()), linear(3 * width(), width()),        linear(width(), width()),
                             kHeads,        1 / std::sqrt(GetParam().head_size), dropout(3),
                             branch()};
  compare([&](const ops::Pass& pass) { return ops::embed_and_attend(images, table, embedding, layer, pass); });
}

TEST_P(TunedOps, ConvolutionalStem) {
  const auto grid = static_cast<int64_t>(std::sqrt(GetParam().tokens));
  const int64_t channels = GetParam().head_size == 32 ? 1 : 3;
  const Tensor images = at::randint(256, {kImages, grid * 4, grid * 4, channels}, at::kByte);
  const Tensor table = leaf(at::randn({GetParam().tokens, width()}));
  const ops::Embed layer{{0.4},
                         {0.3},
                         {{convolution(18, channels, 3), norm(18)}, {convolution(32, 18, 3), norm(32)}},
                         convolution(width(), 32, 1),
                         dropout(1)};
  compare([&](const ops::Pass& pass) { return ops::embed(images, table, layer, pass); });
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
  EXPECT_EQ(start_runtime({"cpu"}).precision, ops::Precision::fp32);
  EXPECT_FALSE(kernels::vector_target().starts_with("AVX3"));
}

TEST(Int8, FollowsFp32DespiteOutlierChannels) {
  at::manual_seed(0);
  const at::NoGradGuard inference;
  for (const int64_t width : {100, 256}) {
    Tensor gain = at::ones({width});
    gain.slice(0, 0, width, 50).fill_(30);
    const ops::Mlp layer{{gain, 2 * gain, 1e-6},
                         {at::randn({3 * width, width}) / gain / std::sqrt(width) / 2, at::randn({3 * width})},
                         {at::randn({width, 3 * width}) / std::sqrt(width), at::randn({width})}};
    const ops::Pass int8 = start_runtime({"cpu", "int8", 2}).pass();
    ops::calibrate([&] { ops::mlp(at::randn({1, 197, width}), layer, int8); });
    const Tensor x = at::randn({3, 50, width});
    const auto varying_part = [&](const ops::Pass& pass) {
      const Tensor branch = ops::mlp(x, layer, pass) - x;
      return branch - branch.mean(at::IntArrayRef{0, 1});
    };
    // Two products with 8-bit operands; one range per row alone would be off by a quarter.
    EXPECT_TRUE(close(varying_part(int8), varying_part({.plain_only = true}), 0.05));
    EXPECT_TRUE(close(ops::mlp(x, layer, int8), ops::mlp(x, layer, {.plain_only = true}), 0.02));
    EXPECT_FALSE(close(varying_part(int8), varying_part({.plain_only = true}), 0.008)) << "it was not quantised";
  }
}

TEST(Dropout, DropsItsShareAndKeepsTheMean) {
  const ops::Embed layer{{0}, {1}, {}, {at::zeros({256, 1, 1, 1}), at::ones({256})}, {0.3, 5}};
  const Tensor y =
      ops::embed(at::zeros({2, 32, 32, 1}, at::kByte), at::zeros({1024, 256}), layer, {.noise_keys = {1, 2}});
  const Tensor dropped = y.eq(0).to(at::kFloat);
  EXPECT_NEAR(dropped.mean().item<double>(), 0.3, 0.003);
  EXPECT_NEAR(y.mean().item<double>(), 1, 0.005);
  for (const int64_t axis : {0, 1, 2}) {  // Neighbours along every axis are independent.
    EXPECT_NEAR((dropped * dropped.roll({1}, {axis})).mean().item<double>(), 0.09, 0.003) << axis;
  }
}

}  // namespace
}  // namespace vit::test
