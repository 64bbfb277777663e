#include <torch/csrc/autograd/function.h>

#include "config/config.h"
#include "ops/model.h"
#include "support/support.h"
#include "support/tensors.h"
#include "train/init.h"

namespace vit::test {
namespace {

Settings recipe(const std::string& name) {
  Config config;
  config.load(name);
  return config.settings;
}

TEST(Model, ThePaddleRecipeStartsAsTheTutorialDoes) {
  const Settings settings = recipe("car_moto_truck.yaml");
  const Architecture model(settings.model, settings.preprocess, 3);
  const StateDict weights = tensors_of(initial_weights(model, 1024));
  EXPECT_EQ(model.parameter_count(), 897795);
  EXPECT_NEAR(weights.at("patch_embed.proj.weight").var().item<double>(), 2.0 / 192, 3e-4);
  for (const auto* name : {"blocks.0.mlp.fc1.weight", "pos_embed"}) {
    EXPECT_NEAR(weights.at(name).std().item<double>(), 0.02 * 0.8796, 2e-4) << name;  // Cut at two deviations.
    EXPECT_LE(weights.at(name).abs().max().item<double>(), 0.0400001) << name;
  }
  EXPECT_EQ(weights.at("head.bias").abs().max().item<double>(), 0);
  EXPECT_FALSE(weights.contains("blocks.0.attn.qkv.bias"));
}

TEST(Model, ThePyTorchRecipeStartsAsPyTorchDoes) {
  Settings settings = recipe("torch_encoder.yaml");
  settings.model.depth = 2;
  const StateDict weights = tensors_of(initial_weights({settings.model, settings.preprocess, 3}, 0));
  const auto largest = [&](const char* name) { return weights.at(name).abs().max().item<double>(); };
  EXPECT_TRUE(weights.at("blocks.0.mlp.fc1.weight").equal(weights.at("blocks.1.mlp.fc1.weight")));
  EXPECT_NEAR(largest("blocks.0.attn.qkv.weight"), std::sqrt(6.0 / (4 * 768)), 1e-5);
  EXPECT_NEAR(largest("blocks.0.mlp.fc2.bias"), 1 / std::sqrt(2048), 3e-4);
  EXPECT_EQ(largest("blocks.0.attn.proj.bias"), 0);
  EXPECT_NEAR(weights.at("pos_embed").std().item<double>(), 1, 0.01);
}

TEST(Model, EveryBundledRecipeStaysOnTheTunedPath) {
  for (const auto& [name, text] : bundled_recipes()) {
    Settings settings = recipe(name);
    settings.model.depth = 2;
    settings.model.image_size = 2 * settings.model.patch_size;
    const Architecture architecture(settings.model, settings.preprocess, 3);
    Model model(architecture, initial_weights(architecture, 0));
    model.train_from_layer(0);
    const int64_t side = (*settings.model.image_size).height;
    const ops::Pass pass{choose_machine({"cpu"}, {}, {}).precision, {1}};
    const Tensor tokens = model.with_forward(pass, [&](const auto& forward) {
      return forward.blocks(forward.embed(at::zeros({1, side, side, 3}, at::kByte)), 0, 2).values;
    });
    // The embedding and the two halves of each block: five tuned nodes in a chain, with no ATen node between them.
    auto node = tokens.grad_fn();
    for (int i = 0; i < 5; ++i) {
      ASSERT_THAT(node->name(), HasSubstr("tuned")) << name;
      node = node->next_edge(0).function;
    }
  }
}

TEST(Model, OperationsSayWhatShapeTheyGot) {
  const Architecture architecture({.image_size = 8, .patch_size = 4, .embed_dim = 16, .depth = 2, .num_heads = 2}, {},
                                  3);
  const Model model(architecture, initial_weights(architecture, 0));
  for (const ops::BackendKind backend : {ops::BackendKind::plain, ops::BackendKind::tuned}) {
    const auto refusal = [&](const Inputs& inputs) {
      return message_of([&] { model.outputs(inputs, {.backend = backend}); });
    };
    EXPECT_EQ(refusal({at::zeros({2, 4, 16, 3}, at::kByte)}),
              "the embedding takes [images, 8, 8, 3], but got [2, 4, 16, 3]");
    EXPECT_EQ(refusal({at::zeros({2, 5, 16}), architecture.layout().keeping_patches(3), 1}),
              "attention takes [images, 4, 16], but got [2, 5, 16]");
  }
}

}  // namespace
}  // namespace vit::test
