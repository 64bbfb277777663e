// The path that a GPU takes. Its parity tests run where there is one; the rest stand the CPU or `meta` in for it.

#include <fmt/format.h>

#include "ops/device.h"
#include "support/strict_meta.h"
#include "support/support.h"
#include "support/tensors.h"
#include "train/device_images.h"
#include "train/init.h"
#include "train/loop.h"
#include "train/optimizer.h"

namespace vit::test {
namespace {

bool has_gpu() { return at::hasCUDA() && at::getNumGPUs() > 0; }

constexpr AugmentSettings kEverything{.crop_scale = 0.3, .crop_padding = 3, .flip = 0.5, .color_jitter = 0.4};

Image source_of(const Sample& sample) { return scene(sample.hash); }

Tensor device_views(const Settings& settings, c10::Device device) {
  std::vector<Sample> samples;
  std::vector<std::pair<uint64_t, Random>> wanted;
  for (uint64_t i = 0; i < 12; ++i) {
    samples.push_back({.hash = i});
    wanted.emplace_back(11 - i, Random(11 - i));
  }
  EXPECT_FALSE(DeviceImages::upload(samples, source_of, 1000, device));
  const auto images = DeviceImages::upload(samples, source_of, 1 << 24, device);
  return images ? images->augmented(wanted, *settings.model.image_size, settings.preprocess.interpolation,
                                    settings.augment)
                : Tensor();
}

TEST(DeviceImages, GiveTheViewsThatTheCpuGives) {
  for (const Interpolation interpolation : {Interpolation::bilinear, Interpolation::bicubic}) {
    const Settings settings{
        .model = {.image_size = 80}, .preprocess = {.interpolation = interpolation}, .augment = kEverything};
    std::vector<Image> expected;
    for (uint64_t i = 0; i < 12; ++i)
      expected.push_back(augment(scene(11 - i), 80, interpolation, kEverything, Random(11 - i)));
    const Tensor views = device_views(settings, has_gpu() ? at::kCUDA : at::kCPU).cpu();
    const Tensor gap = (views.to(at::kFloat) - stack_images(expected)).abs();
    EXPECT_LT(gap.mean().item<double>(), 0.5);
    EXPECT_LE(gap.max().item<double>(), 5);  // A level of rounding, times three factors of up to 1.4.
  }
}

TEST(DeviceImages, MixAndEraseAsTheCpuDoes) {
  for (const AugmentSettings& settings : {AugmentSettings{.mixup = 2}, AugmentSettings{.cutmix = 2}}) {
    const Mix mix(settings, 20, Random(3));
    const std::array one{noise_image(20, 20, 1)};
    const std::array other{noise_image(20, 20, 2)};
    const Tensor actual = mixed(stack_images(one), stack_images(other), mix);
    mix.apply(one[0], other[0]);
    EXPECT_LE((actual.to(at::kFloat) - stack_images(one)).abs().max().item<double>(), 1);
  }
  const Tensor whole = device_views({.model = {.image_size = 80}, .augment = {.crop_scale = 0.5}}, at::kCPU);
  const Tensor erased =
      device_views({.model = {.image_size = 80}, .augment = {.crop_scale = 0.5, .erase = 1}}, at::kCPU);
  Random random(11);
  const Box box = Variation(scene(11).width, scene(11).height, 80, {.crop_scale = 0.5, .erase = 1}, random).erased;
  const Tensor changed = (whole[0] != erased[0]).any(2);
  EXPECT_EQ(changed.sum().item<int64_t>(), box.width * box.height);
  EXPECT_TRUE(changed.narrow(0, box.y, box.height).narrow(1, box.x, box.width).all().item<bool>());
}

/// The logits and the gradients of a batch.
StateDict backward_on(c10::Device device, const ModelSettings& shape, const Tensor& images, const ops::Pass& pass) {
  const Architecture architecture(shape, {}, 3);
  Model model(architecture, initial_weights(architecture, 0), device);
  model.train_from_layer(0);
  const Gradients gradients(model, {}, Precision::fp32);
  const Tensor logits = model.outputs({to_device(images, device)}, pass);
  logits.log_softmax(1).select(1, 0).sum().backward();
  StateDict result{{"logits", logits.detach()}};
  for (const ParameterId id : model.trained_parameters())
    result[architecture.parameters[id].name] = model.tensor(id).grad();
  return result;
}

std::vector<ModelSettings> shapes() {
  const ModelSettings small{.image_size = 32, .patch_size = 8, .embed_dim = 64, .depth = 2, .num_heads = 2};
  std::vector<ModelSettings> all(4, small);
  all[1].stem = Stem::conv;
  all[1].pool = Pool::mean;
  all[2].registers = 2;
  all[2].layer_scale = 0.5;
  all[3].class_token = false;
  all[3].pool = Pool::attention;
  all[3].activation = Activation::gelu_tanh;
  return all;
}

class MetaLoader : public Loader {
 public:
  explicit MetaLoader(Settings settings) : settings_(std::move(settings)) {}

  Batch batch(std::span<const Sample>, Range, int64_t, double) const override {
    return {{device_views(settings_, at::kMeta)}, 0.7};
  }
  Preview preview(std::span<const Sample>) const override { return {}; }
  Tensor rows(const Model&, std::span<const Sample>, Stage) const override { return {}; }

 private:
  Settings settings_;
};

/// A value on `meta` cannot be read, so this also shows that nothing in a step waits for the device.
TEST(MetaDevice, ATrainingStepMakesEveryTensorOnTheModelsDevice) {
  const StrictMeta strict;
  EXPECT_ANY_THROW(at::ones({2}, at::kMeta) * at::ones({2}));
  for (ModelSettings shape : shapes()) {
    shape.dropout = shape.attention_dropout = shape.drop_path = 0.1;
    Settings settings{.model = shape, .augment = kEverything, .train = {.clip_norm = 1}};
    settings.augment.erase = 0.5;
    settings.train.optimizer = shape.registers > 0 ? OptimizerKind::muon : OptimizerKind::adamw;
    const Architecture architecture(shape, {}, 3);
    Model model(architecture, initial_weights(architecture, 0), at::kMeta);
    model.train_from_layer(0);
    const TrainingContext context{{}, {}, {.precision = Precision::bf16}};
    const auto objective = make_objective(TaskKind::multiclass, 3);
    const std::vector<Sample> samples(12, Sample{.target = {1}});
    Sampler sampler(samples, settings.train);
    TrainingLoop loop(model, *objective, settings.train, 5, context);
    loop.take_step(sampler, MetaLoader(settings), 10);
    for (const ParameterId id : model.trained_parameters()) EXPECT_TRUE(model.tensor(id).grad().is_meta()) << id;
  }
}

void expect_the_plain_backends_results(c10::Device device) {
  const std::array images{noise_image(32, 32, 1), noise_image(32, 32, 2)};
  for (const ModelSettings& shape : shapes()) {
    const StateDict expected = backward_on(at::kCPU, shape, stack_images(images), {.backend = ops::BackendKind::plain});
    for (const auto& [precision, tolerance] :
         {std::pair{Precision::fp32, 1e-4}, {Precision::bf16, 5e-2}, {Precision::fp16, 1e-2}}) {
      const ops::Pass pass{.precision = precision, .backend = ops::BackendKind::cuda};
      for (const auto& [name, tensor] : backward_on(device, shape, stack_images(images), pass))
        EXPECT_TRUE(close(tensor.cpu(), expected.at(name), tolerance, tolerance / 100)) << name;
    }
  }
}

TEST(DeviceBackend, AgreesWithThePlainOneWhenTheCpuStandsIn) { expect_the_plain_backends_results(at::kCPU); }

TEST(Gpu, AgreesWithTheCpu) {
  if (!has_gpu()) GTEST_SKIP() << "there is no GPU";
  ASSERT_TRUE(find_gpu({.required = true}, 0, {}));
  expect_the_plain_backends_results(at::kCUDA);
}

/// Other images at every step, and every other step mixed.
class NoiseLoader : public Loader {
 public:
  explicit NoiseLoader(c10::Device device) : device_(device) {}

  Batch batch(std::span<const Sample> examples, Range, int64_t step, double) const override {
    std::vector<Image> images;
    for (const Sample& sample : examples) images.push_back(noise_image(32, 32, static_cast<int>(sample.hash + step)));
    return {{stack_images(images, device_)}, step % 2 == 0 ? 1 : 1 / static_cast<double>(step + 1)};
  }
  Preview preview(std::span<const Sample>) const override { return {}; }
  Tensor rows(const Model&, std::span<const Sample>, Stage) const override { return {}; }

 private:
  c10::Device device_;
};

/// Of each step, in batches of two sizes. The model is used between steps, as an evaluation would use it.
std::vector<double> losses_on(const Machine& machine, OptimizerKind optimizer) {
  const Architecture architecture(shapes()[2], {}, 3);
  const TrainingContext context{{}, {}, machine};
  Model model(architecture, initial_weights(architecture, 0), context.device());
  model.train_from_layer(0);
  const TrainSettings settings{.batch_size = 8, .optimizer = optimizer, .lr = 2e-3, .clip_norm = 1};
  std::vector<Sample> samples;
  for (uint64_t i = 0; i < 20; ++i) samples.push_back({.target = {i < 16 ? 0.0F : 1.0F}, .hash = i});
  const auto objective = make_objective(TaskKind::multiclass, 3);
  Sampler sampler(samples, settings);
  TrainingLoop loop(model, *objective, settings, 4, context);
  std::vector<double> losses;
  while (loop.step() < 30) {
    loop.take_step(sampler, NoiseLoader(context.device()), 30);
    losses.push_back(loop.take_figures().at("loss"));
    extract(model.encoders(context.pass()).outputs, {1, [](int64_t) { return noise_image(32, 32, 0); }});
  }
  return losses;
}

TEST(Gpu, ReplayedStepsFollowTheCpus) {
  if (!has_gpu()) GTEST_SKIP() << "there is no GPU";
  ASSERT_TRUE(find_gpu({.required = true}, 0, {}));
  for (const OptimizerKind optimizer : {OptimizerKind::adamw, OptimizerKind::muon}) {
    const std::vector<double> expected = losses_on({}, optimizer);
    for (const auto& [precision, tolerance] :
         {std::pair{Precision::fp32, 1e-3}, {Precision::bf16, 5e-2}, {Precision::fp16, 5e-2}}) {
      EXPECT_THAT(losses_on({.gpu = 0, .precision = precision}, optimizer),
                  testing::Pointwise(testing::DoubleNear(tolerance), expected));
    }
  }
}

TEST(DeviceGradients, InFp16AnOverflowCostsOneStepAndHalvesTheScale) {
  const Architecture architecture(shapes()[0], {}, 3);
  Model model(architecture, initial_weights(architecture, 0));
  model.train_from_layer(architecture.depth() + 1);
  Gradients gradients(model, {}, Precision::fp16);
  const Tensor& weight = model.tensor(model.trained_parameters().back());
  const auto gradient_for = [&](double slope) {
    gradients.clear();
    gradients.scaled(slope * weight.sum()).backward();
    gradients.finish();
    return weight.grad().max().item<double>();
  };
  EXPECT_EQ(gradient_for(3), 3);
  const auto scale = gradients.scaled(at::ones({})).item<double>();
  EXPECT_EQ(gradient_for(INFINITY), 0);
  EXPECT_EQ(gradients.scaled(at::ones({})).item<double>(), scale / 2);
  EXPECT_NEAR(gradient_for(3), 3, 1e-6);
}

using GpuRuns = InTempFolder;

TEST_F(GpuRuns, ACheckpointFromEitherDeviceLoadsOnTheOther) {
  if (!has_gpu()) GTEST_SKIP() << "there is no GPU";
  put_class_folders("photos", 20);
  put("tiny.yaml", kTinyConfig);
  for (const auto& [first, then] : {std::pair{"cuda", "cpu"}, {"cpu", "cuda"}}) {
    vit_ok(fmt::format(
        "train photos --config tiny.yaml --set train.save_steps=20 --set augment.flip=0.5 --out {0} --device {0}",
        first));
    EXPECT_EQ(vit_ok(fmt::format("eval --ckpt {} --device {} --json", first, then)).json()["accuracy"], 1.0);
    fs::remove(fs::path(first) / "final.pt");
    EXPECT_EQ(vit_ok(fmt::format("train --resume {} --device {} --json", first, then)).json()["accuracy"], 1.0);
  }
}

}  // namespace
}  // namespace vit::test
