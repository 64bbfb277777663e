// The model and the optimisers against PyTorch, through the files that tests/golden/make.py wrote.

#include "checkpoint/foreign_names.h"
#include "checkpoint/tensor_file.h"
#include "config/config.h"
#include "engine/optimizer.h"
#include "engine/runtime.h"
#include "support/support.h"
#include "support/tensors.h"

namespace vit::test {
namespace {

using Golden = testing::TestWithParam<std::tuple<const char*, bool>>;

TEST_P(Golden, LogitsGradientsAndTenStepsMatchPyTorch) {
  const auto [name, plain_only] = GetParam();
  start_runtime({"cpu"});
  const TensorFile golden = read_tensor_file(source_file("tests/golden/training") / (std::string(name) + ".pt"));
  Config config;
  config.load(golden.values["settings"], name);
  const Settings& settings = config.settings;
  Vit model(settings.model, settings.preprocess, 3);
  model.load(clone(to_timm_names(under(golden.tensors, "weights/")).weights));
  model.train_from_layer(0);
  Optimizer optimizer(model, settings.train, {.plain_only = plain_only});

  for (int64_t step = 0; step < 10; ++step) {
    const Tensor logits = model.forward(golden.tensors.at("images")[step % 2], {.plain_only = plain_only});
    const Tensor loss = at::cross_entropy_loss(logits, golden.tensors.at("labels")[step % 2], {}, at::Reduction::Mean,
                                               -1, settings.train.label_smoothing);
    loss.backward();
    if (step == 0) {
      EXPECT_TRUE(close(logits, golden.tensors.at("logits"), 1e-4));
      const StateDict gradients = to_timm_names(under(golden.tensors, "gradients/")).weights;
      ASSERT_EQ(gradients.size(), model.parameters().size());
      for (const Parameter& parameter : model.parameters()) {
        EXPECT_TRUE(close(parameter.tensor->grad(), gradients.at(parameter.name), 1e-4)) << parameter.name;
      }
    }
    EXPECT_NEAR(loss.item<double>(), golden.values["losses"][step].get<double>(), 2e-5) << "step " << step;
    optimizer.step(step, settings.train.lr);
  }
}

INSTANTIATE_TEST_SUITE_P(Tutorials, Golden,
                         testing::Combine(testing::Values("paddle", "encoder_gelu", "encoder_relu"), testing::Bool()),
                         [](const auto& named) {
                           return std::get<0>(named.param) +
                                  std::string(std::get<1>(named.param) ? "_plain" : "_tuned");
                         });

}  // namespace
}  // namespace vit::test
