#include <fmt/format.h>

#include <csignal>
#include <thread>

#include "base/random.h"
#include "store/run_folder.h"
#include "support/support.h"
#include "support/tensors.h"
#include "weights/checkpoint.h"

namespace vit::test {
namespace {

using namespace std::chrono_literals;

/// Every source of randomness and state is on, and checkpoints fall in the middle of epochs.
class Resume : public InTempFolder {
 protected:
  void SetUp() override {
    InTempFolder::SetUp();
    put_class_folders("photos", 20);
    put("tiny.yaml", kTinyConfig);
    put("all.yaml",
        "extends: tiny.yaml\ndata: {path: photos}\nmodel: {dropout: 0.1, attention_dropout: 0.1, drop_path: 0.1, stem: "
        "conv}\n"
        "augment: {crop_scale: 0.5, flip: 0.5, trivial: true, erase: 0.3, mixup: 0.5, cutmix: 1, fade_epochs: 20}\n"
        "train: {epochs: 40, optimizer: muon, schedule: cosine, warmup: 0.1, ema_decay: 0.9, clip_norm: 1, patience: "
        "40,\n"
        "        balance_classes: true, save_steps: 11, micro_batch: 4}\n");
  }

  /// Starts a run, and signals it once it has a checkpoint.
  static Outcome interrupt(int signal, const std::string& arguments = "train --config all.yaml --out run") {
    const Process process(arguments);
    while (periodic_checkpoints("run").empty() && process.running()) std::this_thread::sleep_for(1ms);
    process.signal(signal);
    return process.wait();
  }

  static void expect_same_run(const fs::path& one, const fs::path& other) {
    EXPECT_TRUE(read_file(one / kFinalFile) == read_file(other / kFinalFile));
    EXPECT_EQ(read_file(one / kMetricsFile), read_file(other / kMetricsFile));
  }
};

TEST_F(Resume, TheSameSeedGivesTheSameBytes) {
  for (const auto* run : {"a", "b", "c --seed 5"})
    vit_ok(fmt::format("train --config all.yaml --epochs 5 --out {}", run));
  expect_same_run("a", "b");
  EXPECT_FALSE(weights_in("a/final.pt")["head.weight"].equal(weights_in("c/final.pt")["head.weight"]));
  EXPECT_EQ(read_file("a/eval.txt"), read_file("c/eval.txt"));
}

TEST_F(Resume, IsExactAfterEachKindOfStop) {
  vit_ok("train --config all.yaml --out whole");
  for (const auto& [signal, status] : {std::pair{SIGINT, 130}, {SIGTERM, 143}, {SIGKILL, -SIGKILL}}) {
    fs::remove_all("run");
    EXPECT_EQ(interrupt(signal).status, status);
    ASSERT_FALSE(is_finished_run("run"));
    EXPECT_THAT(vit_ok("train --resume").err, HasSubstr("Resuming at step"));
    expect_same_run("whole", "run");
    EXPECT_EQ(periodic_checkpoints("run").size(), 3);
  }
}

TEST_F(Resume, SurvivesFiftyKillsAtRandomMoments) {
  const std::string command =
      "train --config all.yaml --epochs 150 --set train.patience=150 --set train.save_steps=1 --resume --out ";
  vit_ok(command + "whole");
  Random random(1);
  for (int kill = 0; kill < 50; ++kill) {
    const auto before = periodic_checkpoints("run");
    const Process process(command + "run");
    // One kill in five falls in start-up; the others among steps and writes.
    while (kill % 5 != 0 && periodic_checkpoints("run") == before && process.running())
      std::this_thread::sleep_for(1ms);
    std::this_thread::sleep_for(random.uniform() * (kill % 5 == 0 ? 250ms : 20ms));
    process.signal(SIGKILL);
    ASSERT_EQ(process.wait().status, -SIGKILL) << "kill " << kill;
    for (const fs::path& path : periodic_checkpoints("run")) EXPECT_EQ(load_checkpoint(path).classes.names.size(), 3);
  }
  vit_ok(command + "run");
  expect_same_run("whole", "run");
}

TEST_F(Resume, WorksWithOtherThreadsAndPrecision) {
  interrupt(SIGTERM);
  EXPECT_GE(vit_ok("train --resume run --threads 3 --precision fp32 --json").json()["accuracy"], 0.8);
}

TEST_F(Resume, GoesBackPastADamagedCheckpoint) {
  vit_ok("train --config all.yaml --epochs 8 --out whole");
  fs::copy("whole", "run");
  fs::remove("run/final.pt");
  fs::resize_file(periodic_checkpoints("run")[0], 5000);
  EXPECT_THAT(vit_ok("train --resume run").err, HasSubstr("going back further"));
  expect_same_run("whole", "run");
}

TEST_F(Resume, ARequeuedJobStartsContinuesOrDoesNothing) {
  const std::string command = "train --config all.yaml --out run --resume --json";
  interrupt(SIGTERM, command);
  const auto finished = vit_ok(command).json();
  const auto written = fs::last_write_time("run/final.pt");
  const auto again = vit_ok(command).json();
  EXPECT_EQ(fs::last_write_time("run/final.pt"), written);
  for (const auto* key : {"accuracy", "steps", "classes", "train_images"}) EXPECT_EQ(again[key], finished[key]);
}

TEST_F(Resume, KeepsWhatTheSizeOfTheSetDecided) {
  const std::string command =
      "train --config all.yaml --batch-size auto --set augment.fade_epochs=auto --out run --resume";
  interrupt(SIGTERM, command);
  EXPECT_THAT(read_file("run/config.yaml"), testing::AllOf(HasSubstr("batch_size: 32"), HasSubstr("fade_epochs: 0")));
  EXPECT_THAT(vit_ok(command).err, HasSubstr("Resuming at step"));
}

TEST_F(Resume, RefusesAnotherRecipeOrOtherData) {
  interrupt(SIGTERM);
  const Outcome recipe = vit("train --resume --lr 0.5");
  EXPECT_EQ(recipe.status, 2);
  EXPECT_THAT(recipe.err, HasSubstr("train.lr was 0.003, is now 0.5"));
  put_class_folders("photos", 1, 100);
  EXPECT_THAT(vit("train --resume").err, HasSubstr("training images are new"));
}

TEST_F(Resume, TwoProcessesNeverShareARun) {
  const Process first("train --config all.yaml --epochs 9999 --set train.patience=0 --out run");
  while (!is_started_run("run") && first.running()) std::this_thread::sleep_for(1ms);
  EXPECT_THAT(vit("train --resume run --threads 1").err, HasSubstr("in use"));
  first.signal(SIGKILL);
  first.wait();
  const Process one("train photos --config tiny.yaml --threads 1 --json");
  const Process other("train photos --config tiny.yaml --threads 1 --json");
  EXPECT_NE(one.wait().json()["checkpoint"], other.wait().json()["checkpoint"]);
}

TEST_F(Resume, AFullDiskFailsHonestlyAndLosesNothing) {
  interrupt(SIGTERM);
  const auto before = periodic_checkpoints("run");
  const Outcome full = vit("train --resume", "trap '' XFSZ; ulimit -f 64;");
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.err, HasSubstr("cannot write"));
  EXPECT_EQ(periodic_checkpoints("run"), before);
  vit_ok("train --resume");
}

TEST_F(Resume, NaNStopsTheRunAndLeavesTheLastGoodCheckpoint) {
  const Outcome outcome =
      vit("train photos --config tiny.yaml --out run --lr 1e6 --set train.optimizer=sgd --set train.save_steps=1");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("NaN"));
  EXPECT_FALSE(is_finished_run("run"));
  ASSERT_FALSE(periodic_checkpoints("run").empty());
  for (const auto& [name, weight] : weights_in(periodic_checkpoints("run")[0])) {
    EXPECT_TRUE(weight.isfinite().all().item<bool>()) << name;
  }
}

}  // namespace
}  // namespace vit::test
