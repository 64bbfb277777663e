// A run that a release wrote must open, whole, in every later one. Never make these files again: add a migration.

#include "checkpoint/checkpoint.h"
#include "support/support.h"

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

}  // namespace
}  // namespace vit::test
