// The runtime against the plain backend, which is the specification, on every kind of architecture.

#include "runtime/network.h"

#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/autograd.h>

#include "image/dead_leaves.h"
#include "ops/model.h"
#include "runtime/slopes.h"
#include "support/support.h"
#include "support/tensors.h"
#include "train/init.h"

namespace vit::test {
namespace {

std::vector<ModelSettings> shapes() {
  const ModelSettings small{.image_size = 24, .patch_size = 4, .embed_dim = 48, .depth = 3, .num_heads = 3};
  std::vector<ModelSettings> all(6, small);
  all[0].depth = 1;
  all[1].stem = Stem::conv;
  all[1].class_token = false;
  all[1].pool = Pool::mean;
  all[1].norm_after_pool = true;
  all[2].registers = 2;
  all[2].layer_scale = 0.5;
  all[2].pool = Pool::class_and_mean;
  all[3].distillation_token = true;
  all[3].pool = Pool::distilled;
  all[3].activation = Activation::relu;
  all[4].in_channels = 1;
  all[4].qkv_bias = false;
  all[5].class_token = false;
  all[5].pool = Pool::attention;
  all[5].activation = Activation::gelu_tanh;
  all[5].unit_features = true;
  return all;
}

/// With no bias at 0 and no norm at 1, so that none can go missing unnoticed.
Arrays lively_weights(const Architecture& model) {
  at::manual_seed(0);
  Arrays weights = initial_weights(model, 0);
  for (auto& [name, weight] : weights) weight = array_of(tensor_of(weight) + 0.1 * at::randn(weight.shape()));
  return weights;
}

Tensor run(const Encoder& encoder, const std::vector<Image>& images) {
  return tensor_of(extract(encoder, {std::ssize(images), [&](int64_t i) { return images[i]; }}).rows);
}

TEST(Runtime, GivesThePlainBackendsFeaturesAndOutputs) {
  for (const ModelSettings& shape : shapes()) {
    const Architecture architecture(shape, {}, 5);
    const Arrays weights = lively_weights(architecture);
    const Model model(architecture, weights);
    const Encoders expected = model.encoders({.backend = ops::BackendKind::plain});
    std::vector<Image> images;
    for (int i = 0; i < 7; ++i) images.push_back(noise_image(24, 24, i, shape.in_channels));
    for (const int threads : {1, 3}) {
      const ThreadLimit limit(threads);
      const Network network(architecture, weights, Precision::fp32);
      EXPECT_TRUE(close(run(network.encoders().features, images), run(expected.features, images), 2e-5));
      EXPECT_TRUE(close(run(network.encoders().outputs, images), run(expected.outputs, images), 2e-5));
    }
  }
}

TEST(Runtime, GivesAutogradsSlopesForHeatMaps) {
  std::vector<float> direction{1, -2, 0.5, 0, 3};
  for (const ModelSettings& shape : shapes()) {
    const Architecture architecture(shape, {}, 5);
    const Arrays weights = lively_weights(architecture);
    const Image image = noise_image(24, 24, 1, shape.in_channels);
    const auto actual = token_slopes(Network(architecture, weights, Precision::fp32), image,
                                     [&](auto /*outputs*/) { return direction; });

    Model model(architecture, weights);
    model.train_from_layer(0);
    std::vector<Tensor> tokens;
    const Tensor outputs =
        model.outputs({stack_images({&image, 1})}, {.backend = ops::BackendKind::plain},
                      [&](int64_t /*block*/, const Tensor& entering) { tokens.push_back(entering); });
    const auto expected = torch::autograd::grad({(outputs * at::tensor(direction)).sum()}, tokens);
    ASSERT_EQ(std::ssize(actual), std::min(kExplainedBlocks, shape.depth));
    for (size_t i = 0; i < actual.size(); ++i) {
      const kernels::Buffer& slopes = actual.rbegin()[static_cast<ptrdiff_t>(i)].slopes;
      EXPECT_TRUE(
          close(at::from_blob(slopes.data, {1, slopes.rows, slopes.cols}), expected[expected.size() - 1 - i], 1e-4));
    }
  }
}

TEST(Runtime, RefusesAnImageOfAnotherSize) {
  const Architecture architecture(shapes()[4], {}, 5);
  const Network network(architecture, lively_weights(architecture), Precision::fp32);
  EXPECT_THAT(message_of([&] { run(network.encoders().outputs, {noise_image(20, 24, 1, 1)}); }),
              HasSubstr("should be [24, 24], but is [24, 20]"));
}

TEST(Int8, TheRuntimeStaysNearFp32) {
  const Architecture architecture({.image_size = 64, .patch_size = 8, .embed_dim = 128, .depth = 3, .num_heads = 2}, {},
                                  5);
  const Arrays weights = initial_weights(architecture, 0);
  const auto features = [&](Precision precision) {
    const Network network(architecture, weights, precision,
                          calibrate_int8(architecture, weights, std::array{dead_leaves(64)}));
    return run(network.encoders().features, {noise_image(64, 64, 1), dead_leaves(64)});
  };
  // Nine products, each allowed 1.5%, whose errors are independent.
  EXPECT_TRUE(close(features(Precision::int8), features(Precision::fp32), 3 * 0.015));
  EXPECT_FALSE(features(Precision::int8).equal(features(Precision::bf16))) << "it was not quantised";
}

}  // namespace
}  // namespace vit::test
