// Acceptance tests on real photos and real hub models. They need VIT_TEST_DATA.

#include <fmt/format.h>

#include "dataset/source.h"
#include "support/support.h"

namespace vit::test {
namespace {

class RealData : public InTempFolder {
 protected:
  void SetUp() override {
    InTempFolder::SetUp();
    if (real_data("vehicles").empty()) GTEST_SKIP() << "VIT_TEST_DATA is not set";
    fs::create_symlink(real_data("vehicles/Data.zip"), "Data.zip");
  }
};

TEST_F(RealData, TheTutorialRunsAsTypedAndReadsItsOwnList) {
  vit_ok("train --config car_moto_truck.yaml");
  const auto own = vit_ok("eval --ckpt final.pt --json").json();
  EXPECT_EQ(own["images"], 157);
  EXPECT_GT(own["accuracy"], 0.72);  // One split is good to about six points.
  Sources sources;
  for (const Source& file : sources.list("Data.zip").value_or(std::vector<Source>())) {
    put(fs::path("work/Data") / fs::path(file.path).filename(), file.read());
  }
  fs::copy("work/Data/2_863.png", "image.jpg");
  EXPECT_THAT(vit_ok("predict image.jpg").out, HasSubstr("motorcycle"));

  // The list counts from 0, and the file names that the model was trained on from 1.
  const auto listed = vit_ok(fmt::format("eval {} --json", real_data("vehicles/eval.txt").string())).json();
  EXPECT_EQ(listed["images"], 158);
  EXPECT_GT(listed["seen_in_training"], 120);
  EXPECT_GT(listed["accuracy"], 0.75);
}

TEST_F(RealData, TheDefaultRecipeClassifiesVehicles) {
  EXPECT_GE(vit_ok("train Data.zip --json").json()["accuracy"], 0.97);
}

TEST_F(RealData, AHubClassifierNamesImageNetPhotos) {
  const Outcome outcome = vit_ok(fmt::format("predict {}/n01440764* --ckpt google/vit-base-patch16-224",
                                             real_data("imagenet-sample/images").string()));
  EXPECT_THAT(outcome.out, HasSubstr("\ttench, Tinca tinca\t"));
}

}  // namespace
}  // namespace vit::test
