// The default recipe, on a tiny backbone with random weights.

#include <fmt/format.h>

#include "store/run_folder.h"
#include "support/support.h"
#include "support/tensors.h"
#include "weights/checkpoint.h"

namespace vit::test {
namespace {

class Adapt : public InTempFolder {
 protected:
  void SetUp() override {
    InTempFolder::SetUp();
    put_class_folders("photos", 80);
  }
  static Outcome train(const std::string& more, const std::string& backbone = "hf_dinov2_registers") {
    return vit_ok(fmt::format("train photos --json --pretrained {} {}",
                              (source_file("tests/golden/families") / backbone).string(), more));
  }
};

TEST_F(Adapt, AnEasySetNeedsOnlyTheHead) {
  for (const auto* backbone : {"hf_dinov2_registers", "hf_deit", "timm_mean"}) {
    const auto result = train("--set adapt.good_enough=0.9", backbone).json();
    EXPECT_EQ(result["steps"], 0) << backbone;
    EXPECT_GE(result["accuracy"], 0.9) << backbone;
    EXPECT_EQ(vit_ok("eval --json").json()["accuracy"], result["metrics"]["accuracy"]) << backbone;
  }
}

TEST_F(Adapt, AFineTuneThatHarmsIsDropped) {
  train("--epochs 0 --out frozen");
  const std::string log = train("--epochs 2 --lr 3 --set train.log_steps=1 --out ruined").err;
  EXPECT_THAT(log, HasSubstr("The fine-tune did not help"));
  EXPECT_THAT(read_file("ruined/report.html"), Not(HasSubstr("<h2>Loss")));
  const StateDict frozen = weights_in("frozen/final.pt");
  for (const auto& [name, weight] : weights_in("ruined/final.pt")) {
    EXPECT_TRUE(weight.allclose(frozen.at(name), 1e-4, 1e-5)) << name;
  }
}

TEST_F(Adapt, AFineTuneThatHelpsIsKept) {
  fs::remove_all("photos");
  for (int i = 0; i < 400; ++i) put(fmt::format("photos/{}/{}.png", i % 2, i), striped_png(i % 2 == 1, i));
  const std::string flags = "--set data.eval_fraction=0.25 --set adapt.blocks=1 ";
  EXPECT_LT(train(flags + "--epochs 0 --out frozen").json()["accuracy"], 0.7);
  const Outcome tuned = train(flags + "--epochs 20 --lr 0.01 --out tuned");
  EXPECT_THAT(tuned.err, HasSubstr("Keeping the fine-tuned model"));
  EXPECT_GT(tuned.json()["accuracy"], 0.9);
  const StateDict frozen = weights_in("frozen/final.pt");
  for (const auto& [name, weight] : weights_in("tuned/final.pt")) {
    const bool trained = name.starts_with("blocks.1.") || name.starts_with("norm.") || name.starts_with("head.");
    EXPECT_EQ(weight.equal(frozen.at(name)), !trained) << name;
  }
}

TEST_F(Adapt, WithNoFlagsTheLastBlockLearnsWhatNoLinearHeadCan) {
  fs::remove_all("photos");
  for (int i = 0; i < 400; ++i) put(fmt::format("photos/{}/{}.png", i % 2, i), striped_png(i % 2 == 1, i));
  const std::string flags = "--device cpu --precision fp32 --set data.eval_fraction=0.25 --set adapt.head_lr=0.03 ";
  EXPECT_LT(train(flags + "--set adapt.head_epochs=0 --out linear").json()["accuracy"], 0.7);
  const auto result = train(flags + "--set adapt.head_epochs=30 --out block").json();
  EXPECT_GT(result["accuracy"], 0.9);
  // The run scored from kept tokens and with ATen's head, so the two differ by fp32's rounding.
  EXPECT_NEAR(vit_ok("eval --device cpu --precision fp32 --json").json()["loss"].get<double>(),
              result["metrics"]["loss"].get<double>(), 1e-6);
  const StateDict linear = weights_in("linear/final.pt");
  for (const auto& [name, weight] : weights_in("block/final.pt")) {
    const bool trained = name.starts_with("blocks.1.") || name.starts_with("norm.") || name.starts_with("head.");
    EXPECT_EQ(weight.equal(linear.at(name)), !trained) << name;
  }
}

TEST_F(Adapt, TheEvaluationImagesChooseNothing) {
  put_class_folders("right", 5, 500);
  fs::copy("right", "wrong", fs::copy_options::recursive);
  fs::rename("wrong/red", "wrong/blue/more");
  EXPECT_NE(train("--epochs 2 --eval-data right --out a").json()["accuracy"],
            train("--epochs 2 --eval-data wrong --out b").json()["accuracy"]);
  const Checkpoint one = load_checkpoint("a/final.pt");
  const Checkpoint other = load_checkpoint("b/final.pt");
  EXPECT_EQ(one.calibration.temperature, other.calibration.temperature);
  for (const auto& [name, weight] : one.weights) EXPECT_TRUE(weight.bytes() == other.weights.at(name).bytes()) << name;
}

TEST_F(Adapt, AFineTuneResumesExactlyAndNeedsNoCache) {
  const std::string flags = "--epochs 4 --set train.save_steps=5 --resume --out ";
  train(flags + "whole");
  for (const auto* more : {"", " --set data.cache_mb=0"}) {
    fs::remove_all("run");
    fs::copy("whole", "run");
    fs::remove("run/final.pt");
    fs::remove(periodic_checkpoints("run")[0]);
    EXPECT_THAT(train(flags + "run" + more).err, HasSubstr("Resuming at step"));
    EXPECT_EQ(read_file("run/metrics.csv"), read_file("whole/metrics.csv")) << more;
  }
}

TEST_F(Adapt, AFineTuneOnSomePatchesResumesExactly) {
  const std::string flags =
      "--epochs 3 --set model.image_size=80 --set adapt.blocks=1 --set train.save_steps=6 --resume --out ";
  EXPECT_THAT(train(flags + "whole").err, HasSubstr("Fine-tuning the last"));
  for (const fs::path& saved : periodic_checkpoints("whole")) {
    fs::remove_all("run");
    fs::copy("whole", "run");
    fs::remove("run/final.pt");
    while (periodic_checkpoints("run")[0].filename() != saved.filename()) fs::remove(periodic_checkpoints("run")[0]);
    train(flags + "run");
    EXPECT_TRUE(read_file("run/final.pt") == read_file("whole/final.pt")) << saved;
  }
}

TEST_F(Adapt, LongPicturesGetTheirProportionsOrIfTheyDifferArePadded) {
  train("");
  EXPECT_EQ(vit_ok("info --json").json()["preprocess"]["resize"], "squash");
  fs::remove_all("photos");
  for (int i = 0; i < 8; ++i) put(fmt::format("photos/{}/{}.png", i % 2, i), png_of(noise_image(90, 20, i)));
  train("");
  const auto model = vit_ok("info --json").json();
  EXPECT_EQ(model["preprocess"]["resize"], "squash");
  EXPECT_GE(model["model"]["image_size"].at(1), 4 * model["model"]["image_size"].at(0).get<int>());
  for (int i = 8; i < 16; ++i) put(fmt::format("photos/{}/{}.png", i % 2, i), png_of(noise_image(20, 90, i)));
  train("");
  EXPECT_TRUE(vit_ok("info --json").json()["model"]["image_size"].is_number());
  EXPECT_EQ(vit_ok("info --json").json()["preprocess"]["resize"], "pad");
}

}  // namespace
}  // namespace vit::test
