// Training in several processes, on this machine alone.

#include <fmt/format.h>

#include <csignal>

#include "base/text.h"
#include "store/run_folder.h"
#include "support/support.h"
#include "support/tensors.h"
#include "weights/checkpoint.h"

namespace vit::test {
namespace {

class Ranks : public InTempFolder {
 protected:
  void SetUp() override {
    InTempFolder::SetUp();
    if (std::string_view(VIT_MPIEXEC).empty()) GTEST_SKIP() << "this build has no MPI";
    put_class_folders("photos", 21);  // 57 to train on, so the last batch of 8 has one image.
    put("tiny.yaml", kTinyConfig);
    // Wide enough for several buckets, and SGD because Adam would blow rounding up where a gradient should be zero.
    put("noisy.yaml",
        "extends: tiny.yaml\n"
        "model: {embed_dim: 160, dropout: 0.1, attention_dropout: 0.1, drop_path: 0.1}\n"
        "augment: {crop_scale: 0.5, flip: 0.5, color_jitter: 0.2, mixup: 0.5, cutmix: 1}\n"
        "train: {epochs: 2, optimizer: sgd, clip_norm: 1, log_steps: 3, save_steps: 4}\n");
  }

  static Process start(int count, const std::string& arguments, const std::string& launcher_flags = "") {
    return Process(arguments + " --threads 1 --precision fp32 --device cpu", "export UCX_TLS=self,sm FI_PROVIDER=shm;",
                   count > 1 ? fmt::format("{} -n {} {}", VIT_MPIEXEC, count, launcher_flags) : "");
  }

  static Outcome train(int count, const std::string& arguments) {
    Outcome outcome = start(count, "train photos --json " + arguments).wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }

  static void expect_same_run(const fs::path& actual, const fs::path& expected) {
    const auto cells = [](const fs::path& run) {
      std::string text = read_file(run / "metrics.csv");
      std::ranges::replace(text, '\n', ',');
      std::vector<double> numbers;
      for (const std::string& cell : split(text, ',')) numbers.push_back(parse_number(cell).value_or(-1));
      return numbers;
    };
    EXPECT_THAT(cells(actual), testing::Pointwise(testing::DoubleNear(2e-5), cells(expected)));
    const StateDict weights = weights_in(actual / "final.pt");
    for (const auto& [name, weight] : weights_in(expected / "final.pt"))
      EXPECT_TRUE(close(weights.at(name), weight, 1e-4)) << name;
  }
};

TEST_F(Ranks, TwoAndThreeGiveTheLossesOfOne) {
  const auto alone = train(1, "--config noisy.yaml --out 1").json();
  for (const int count : {2, 3}) {
    const Outcome outcome = train(count, fmt::format("--config noisy.yaml --out {}", count));
    EXPECT_EQ(outcome.json()["eval_images"], alone["eval_images"]);  // Which also shows that only one printed.
    EXPECT_THAT(outcome.err, HasSubstr(fmt::format("{} processes", count)));
    expect_same_run(std::to_string(count), "1");
  }
}

TEST_F(Ranks, EachReadsItsShareAndAllSkipTheSameFiles) {
  for (const auto* file : {"photos/blue/empty.png", "photos/red/empty.png"}) put(file, "");
  train(1, "--config noisy.yaml --out 1");
  const Outcome shared = train(3, "--config noisy.yaml --out 3");
  EXPECT_EQ(shared.json()["skipped"], 2);
  EXPECT_THAT(shared.err, HasSubstr("red/empty.png: the file is empty"));
  EXPECT_EQ(read_file("3/train.txt"), read_file("1/train.txt"));
}

TEST_F(Ranks, LearnTagsAndNumbersAsOneDoes) {
  std::string list;
  for (int i = 0; i < 150; ++i) {
    put(fmt::format("all/{}.png", i), tinted_png(i % 3, i));
    list += fmt::format("all/{}.png,{}\n", i, i % 3);
  }
  put("list.csv", list);
  const std::string backbone = "--set adapt.good_enough=1 --set data.keep_together=copies --pretrained " +
                               source_file("tests/golden/families/hf_dinov2_registers").string();
  for (const auto& [task, key] : {std::pair{"multilabel", "loss"}, {"regression", "mae"}}) {
    const auto figure_of = [&](int count) {
      const Outcome outcome = start(count, fmt::format("train list.csv --json --task {} {}", task, backbone)).wait();
      EXPECT_EQ(outcome.status, 0) << outcome.err;
      return outcome.json()["metrics"][key].get<double>();
    };
    EXPECT_NEAR(figure_of(2), figure_of(1), 0.02) << task;
  }
}

TEST_F(Ranks, ShareOutTheFrozenPassAndTheFineTune) {
  const std::string recipe = "--epochs 2 --set train.optimizer=sgd --set adapt.blocks=1 --pretrained " +
                             source_file("tests/golden/families/hf_dinov2_registers").string();
  EXPECT_EQ(train(3, recipe + " --out 3").json()["accuracy"], train(1, recipe + " --out 1").json()["accuracy"]);
  const auto loss = [](const char* run) {
    return vit_ok(fmt::format("eval photos --json --precision fp32 --ckpt {}", run)).json()["loss"].get<double>();
  };
  EXPECT_NEAR(loss("3"), loss("1"), 0.01);  // The head's solver stops at a tolerance, not at the optimum.
}

TEST_F(Ranks, ARunResumesOnAnotherNumber) {
  train(3, "--config noisy.yaml --out whole");
  fs::copy("whole", "run");
  fs::remove("run/final.pt");
  for (int i = 0; i < 2; ++i) fs::remove(periodic_checkpoints("run")[0]);
  EXPECT_THAT(train(2, "--resume run").err, HasSubstr("Resuming at step 8"));
  expect_same_run("run", "whole");
}

TEST_F(Ranks, ALostOrStoppedOneEndsTheJobWithACheckpoint) {
  for (const int signal : {SIGKILL, SIGTERM}) {
    const std::string run = fmt::format("run{}", signal);
    const Process job = start(2, fmt::format("train photos --config noisy.yaml --epochs 100000 --out {}", run));
    while (job.running() && periodic_checkpoints(run).empty()) usleep(10'000);
    kill(job.last_descendant(), signal);
    const Outcome outcome = job.wait();
    EXPECT_NE(outcome.status, 0);
    if (signal == SIGTERM) {
      EXPECT_THAT(outcome.err, HasSubstr("continue with"));
    }
    EXPECT_THAT(train(1, fmt::format("--resume {} --max-steps 1", run)).err, HasSubstr("Resuming at step"));
  }
}

/// A launcher takes an exit without that for a crash, and kills whichever process is still writing.
TEST_F(Ranks, TellTheLauncherThatTheyAreDone) {
  const Outcome outcome = start(2, "train photos --config tiny.yaml --max-steps 1", "-verbose").wait();
  if (!outcome.out.contains("cmd=init")) GTEST_SKIP() << "only MPICH's launcher shows what it is told";
  EXPECT_THAT(outcome.out, HasSubstr("cmd=finalize_ack"));
}

TEST_F(Ranks, AnErrorIsToldOnceAndEndsThemAll) {
  const Outcome outcome = start(2, "train nowhere --config tiny.yaml").wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr("nowhere: no such file"), Not(HasSubstr("rank 1:"))));
}

TEST_F(Ranks, TasksCanOptOutAndASingleProcessNeverLoadsMpi) {
  train(2, "--config tiny.yaml --max-steps 1 --alone");
  EXPECT_EQ(std::distance(fs::directory_iterator("runs"), {}), 3);
  const std::string loaded = vit_ok("train photos --config tiny.yaml --max-steps 1", "export LD_DEBUG=files;").err;
  EXPECT_THAT(loaded, testing::AllOf(HasSubstr("libtorch"), Not(HasSubstr("libmpi"))));
  EXPECT_THAT(vit_ok("eval --device cpu", "export LD_DEBUG=files;").err, Not(HasSubstr("libtorch")));
}

}  // namespace
}  // namespace vit::test
