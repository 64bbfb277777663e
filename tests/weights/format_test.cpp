// A run that a release wrote must open, whole, in every later one. Never make these files again: add a migration.

#include <fmt/format.h>

#include "base/text.h"
#include "support/answers.h"
#include "support/support.h"
#include "weights/checkpoint.h"

namespace vit::test {
namespace {

class FormatOne : public InTempFolder {
 protected:
  void SetUp() override {
    InTempFolder::SetUp();
    fs::copy(source_file("tests/golden/format-1"), ".", fs::copy_options::recursive);
  }

  static void expect_the_recorded_answer(double tolerance) {
    const auto expected = nlohmann::json::parse(read_file("answer.json"))["top"];
    const auto actual = vit_ok("predict photos/1/0.ppm --ckpt run --precision fp32 --device cpu --json").json()["top"];
    ASSERT_EQ(actual.size(), 2);
    for (size_t i = 0; i < 2; ++i) {
      EXPECT_EQ(actual[i]["label"], expected[i]["label"]);
      EXPECT_NEAR(actual[i]["probability"].get<double>(), expected[i]["probability"].get<double>(), tolerance);
    }
  }
};

TEST_F(FormatOne, LoadsAndPredicts) {
  const Checkpoint checkpoint = load_checkpoint("run/final.pt");
  EXPECT_THAT(checkpoint.classes.names, ElementsAre("warm", "cool"));
  EXPECT_EQ(checkpoint.summary["steps"], 9);
  expect_the_recorded_answer(1e-5);
  EXPECT_EQ(vit_ok("eval photos --ckpt run --json").json()["seen_in_training"], 10);
}

TEST_F(FormatOne, Resumes) {
  fs::remove("run/final.pt");
  EXPECT_THAT(vit_ok("train photos --resume run --precision fp32 --device cpu").err,
              HasSubstr("Resuming at step 5 of 9"));
  expect_the_recorded_answer(1e-4);
}

/// default.yaml with a kept fine-tune, saved on either side of its validation. Its pictures are resized on the way in.
class FormatOneDefault : public InTempFolder {
 protected:
  void SetUp() override {
    InTempFolder::SetUp();
    fs::copy(source_file("tests/golden/format-1-default"), ".", fs::copy_options::recursive);
    const std::string commit(40, '0');
    put("hub/models--example--tiny/refs/main", commit);
    make_folder("hub/models--example--tiny/snapshots");
    fs::copy(source_file("tests/golden/families/hf_dinov2_registers"), "hub/models--example--tiny/snapshots/" + commit);
  }

  static void expect_the_recorded_answers() {
    const auto lines = split(trim(read_file("answers.jsonl")), '\n');
    ASSERT_EQ(lines.size(), 12);
    std::string paths;
    for (const std::string& line : lines) paths += " " + nlohmann::json::parse(line)["path"].get<std::string>();
    const auto answers = split(trim(vit_ok("predict --ckpt run --precision fp32 --json" + paths).out), '\n');
    for (size_t i = 0; i < lines.size(); ++i) {
      const auto expected = nlohmann::json::parse(lines[i]);
      const auto actual = nlohmann::json::parse(answers.at(i));
      EXPECT_EQ(actual["label"], expected["label"]);
      EXPECT_NEAR(actual["confidence"].get<double>(), expected["confidence"].get<double>(), 0.02) << lines[i];
    }
  }
};

TEST_F(FormatOneDefault, LoadsAndPredicts) {
  expect_the_recorded_answers();
  EXPECT_EQ(vit_ok("eval photos --ckpt run --json").json()["seen_in_training"], 64);
}

TEST_F(FormatOneDefault, ResumesAfterAndBeforeItsValidation) {
  for (const int step : {70, 35}) {
    fs::remove("run/final.pt");
    if (step < 70) fs::remove("run/step-0000070.pt");
    const std::string log = vit_ok("train photos --resume run --precision fp32 --device cpu --verbose",
                                   "export HF_HUB_CACHE=hub HF_HUB_OFFLINE=1;")
                                .err;
    EXPECT_THAT(log, HasSubstr("Resuming at step " + std::to_string(step) + " of 80"));
    EXPECT_THAT(log, HasSubstr("Keeping the fine-tuned model"));
    EXPECT_EQ(log.contains("On the held-out images"), step == 35);
    expect_the_recorded_answers();
  }
}

/// Fine-tuned models of tags and of a number, with rectangular inputs, of the same pictures and backbone.
class FormatTwo : public FormatOneDefault {
 protected:
  static void expect_the_answers_of(const std::string& run) {
    const std::string recorded = read_file(run + ".jsonl");
    for (const std::string& line : split(trim(recorded), '\n')) {
      const auto expected = nlohmann::json::parse(line);
      const std::string path = expected["path"];
      expect_same_answer(vit_ok(fmt::format("predict {} --ckpt {} --precision fp32 --json", path, run)).json(),
                         expected, 0.02);
    }
  }
};

TEST_F(FormatTwo, LoadsPredictsAndResumes) {
  fs::copy(source_file("tests/golden/format-2"), ".", fs::copy_options::recursive);
  for (const std::string run : {"tags", "numbers"}) {
    expect_the_answers_of(run);
    fs::remove(run + "/final.pt");
    const std::string command = fmt::format("train {0}.csv --resume {0} --precision fp32 --device cpu", run);
    EXPECT_THAT(vit_ok(command, "export HF_HUB_CACHE=hub HF_HUB_OFFLINE=1;").err, HasSubstr("Resuming at step 70"));
    expect_the_answers_of(run);
  }
}

}  // namespace
}  // namespace vit::test
