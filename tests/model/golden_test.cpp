// The model and the optimisers against PyTorch, through the files that tests/golden/make.py wrote.

#include "config/config.h"
#include "runtime/machine.h"
#include "support/support.h"
#include "support/tensors.h"
#include "train/optimizer.h"
#include "weights/family.h"
#include "weights/tensor_file.h"

namespace vit::test {
namespace {

using Golden = testing::TestWithParam<std::tuple<const char*, ops::BackendKind>>;

TEST_P(Golden, LogitsGradientsAndTenStepsMatchPyTorch) {
  const auto [name, backend] = GetParam();
  choose_machine({"cpu"}, {}, {});
  const TensorFile golden = read_tensor_file(source_file("tests/golden/training") / (std::string(name) + ".pt"));
  Config config;
  config.load(golden.values["settings"], name);
  const Settings& settings = config.settings;
  Model model({settings.model, settings.preprocess, 3}, to_timm_names(under(golden.tensors, "weights/")).weights);
  model.train_from_layer(0);
  Optimizer optimizer(model, settings.train, {.backend = backend}, {});
  const StateDict tensors = tensors_of(golden.tensors);

  for (int64_t step = 0; step < 10; ++step) {
    const Tensor logits = model.outputs({tensors.at("images")[step % 2].to(at::kByte)}, {.backend = backend});
    const Tensor loss = at::cross_entropy_loss(logits, tensors.at("labels")[step % 2], {}, at::Reduction::Mean, -1,
                                               settings.train.label_smoothing);
    loss.backward();
    if (step == 0) {
      EXPECT_TRUE(close(logits, tensors.at("logits"), 1e-4));
      const StateDict gradients = tensors_of(to_timm_names(under(golden.tensors, "gradients/")).weights);
      ASSERT_EQ(gradients.size(), model.trained_parameters().size());
      for (const ParameterId id : model.trained_parameters()) {
        const std::string& key = model.architecture().parameters[id].name;
        EXPECT_TRUE(close(model.tensor(id).grad(), gradients.at(key), 1e-4)) << key;
      }
    }
    EXPECT_NEAR(loss.item<double>(), golden.values["losses"][step].get<double>(), 2e-5) << "step " << step;
    optimizer.step(step, settings.train.lr);
  }
}

std::string name_of(const testing::TestParamInfo<Golden::ParamType>& named) {
  constexpr std::array kBackends{"_plain", "_tuned", "_cuda"};
  return std::string(std::get<0>(named.param)) + kBackends.at(std::to_underlying(std::get<1>(named.param)));
}

INSTANTIATE_TEST_SUITE_P(Tutorials, Golden,
                         testing::Combine(testing::Values("paddle", "encoder_gelu", "encoder_relu"),
                                          testing::Values(ops::BackendKind::plain, ops::BackendKind::tuned,
                                                          ops::BackendKind::cuda)),
                         name_of);

}  // namespace
}  // namespace vit::test
