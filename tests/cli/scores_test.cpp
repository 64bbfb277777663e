// The score that a run prints must hold on photos from elsewhere, and say what it leaves out.

#include <fmt/format.h>

#include "base/random.h"
#include "base/text.h"
#include "image/decode.h"
#include "support/support.h"
#include "weights/checkpoint.h"

namespace vit::test {
namespace {

using testing::AllOf;
using testing::StartsWith;

class Score : public InTempFolder {
 protected:
  void SetUp() override {
    InTempFolder::SetUp();
    put("tiny.yaml", kTinyConfig);
  }

  static Outcome adapt(const std::string& more) {
    return vit_ok(
        fmt::format("train photos --pretrained {} {}", source_file("tests/golden/families/hf_deit").string(), more));
  }

  /// A scene with a sensor's noise, at some exposure.
  static std::string frame(uint64_t clip, uint64_t number, double exposure) {
    const Image image = scene(clip);
    Random noise(mix(clip, number));
    for (uint8_t& value : image.bytes()) value = static_cast<uint8_t>(exposure * 0.95 * value + noise.uniform(0, 6));
    return png_of(image);
  }

  /// The scenes that a run's list names, from files called SCENE-NUMBER.png.
  static std::set<std::string> scenes_in(const fs::path& list) {
    std::set<std::string> scenes;
    for (const std::string& line : split(trim(read_file(list)), '\n'))
      scenes.insert(split(fs::path(line).filename().string(), '-')[0]);
    return scenes;
  }

  static int64_t scenes_on_both_sides(const fs::path& run) {
    const auto trained = scenes_in(run / "train.txt");
    return std::ranges::count_if(scenes_in(run / "eval.txt"), [&](const auto& name) { return trained.contains(name); });
  }
};

TEST_F(Score, FramesOfOneClipStayOnOneSide) {
  for (int i = 0; i < 16 * 25; ++i) put(fmt::format("photos/{}/{}-{}.png", i % 2, i % 16, i), frame(i % 16, i, 1));
  vit_ok("train photos --config tiny.yaml --epochs 1 --out plain");
  EXPECT_EQ(scenes_on_both_sides("plain"), 0);
  // The labels are arbitrary, so no score should suggest that anything was learned.
  EXPECT_THAT(adapt("--epochs 0 --out adapted").out, HasSubstr("no better than always answering"));
  EXPECT_EQ(scenes_on_both_sides("adapted"), 0);
}

TEST_F(Score, ExposuresOfOneViewStayOnOneSideUnlessOnlyCopiesShould) {
  for (int i = 0; i < 160; ++i)
    put(fmt::format("photos/{}/{}-{}.png", i % 2, i % 40, i),
        frame(i % 40, i, std::array{0.3, 0.5, 0.75, 1.0}.at(i / 40)));
  vit_ok("train photos --config tiny.yaml --epochs 1 --out bursts");
  EXPECT_EQ(scenes_on_both_sides("bursts"), 0);
  vit_ok("train photos --config tiny.yaml --epochs 1 --set data.keep_together=copies --out copies");
  EXPECT_GT(scenes_on_both_sides("copies"), 0);
}

TEST_F(Score, LikenessThatAllClassesShareDoesNotPushItBelowChance) {
  for (int i = 0; i < 400; ++i) put(fmt::format("photos/{}/{}.png", i % 2, i), striped_png(true, i));
  const std::string backbone = source_file("tests/golden/families/hf_dinov2_registers");
  EXPECT_GT(vit_ok("train photos --json --epochs 0 --pretrained " + backbone).json()["accuracy"], 0.4);
}

TEST_F(Score, ASmallSetIsCrossValidatedOnAllItsImagesAndClasses) {
  put_class_folders("photos", 3);
  for (int i = 3; i < 30; ++i) put(fmt::format("photos/red/{}.png", i), tinted_png(0, i));
  const auto result = adapt("--json").json();
  EXPECT_EQ(result["classes_scored"], 3);
  EXPECT_EQ(result["accuracy"], result["cross_validated_accuracy"]);
  EXPECT_EQ(result["metrics"]["confusion"], vit_ok("eval --json").json()["confusion"]);
  EXPECT_THAT(adapt("").out, HasSubstr("on 36 images, each judged by a model trained on others (likely"));
  EXPECT_THAT(vit_ok("train photos --config tiny.yaml").out,
              HasSubstr("covers 1 of the 3 classes, and leaves out blue, green"));
}

TEST_F(Score, TwoPhotosOfEachClassGetNoEstimate) {
  put_class_folders("photos", 2);
  const auto result = adapt("--json").json();
  EXPECT_TRUE(result["accuracy"].is_null());
  EXPECT_TRUE(result["cross_validated_accuracy"].is_null());
}

TEST_F(Score, SkewedClassesThatLookAlikeAreNoSuccess) {
  for (int i = 0; i < 510; ++i) put(fmt::format("photos/{}/{}.png", i < 500 ? "good" : "bad", i), tinted_png(0, i));
  const Outcome outcome = adapt("--verbose");
  EXPECT_THAT(outcome.out, AllOf(StartsWith("Balanced accuracy"), HasSubstr("no better than always answering `good`")));
  EXPECT_THAT(outcome.err, Not(HasSubstr("little to gain")));
}

TEST_F(Score, AFineTuneKeepsTheTemperatureThatItWasValidatedWith) {
  for (int i = 0; i < 38; ++i) put(fmt::format("photos/{}/{}.png", i % 2, i), striped_png(i % 2 == 1, i));
  const std::string log = vit_ok(fmt::format("train photos --pretrained {} --set adapt.blocks=1 --set "
                                             "data.eval_fraction=0 --lr 0.01 --epochs 150 --out run",
                                             source_file("tests/golden/families/hf_dinov2_registers").string()))
                              .err;
  ASSERT_THAT(log, AllOf(HasSubstr("held-out images will validate"), HasSubstr("Keeping the fine-tuned")));
  EXPECT_NE(load_checkpoint("run/final.pt").calibration.temperature, 1);
}

TEST_F(Score, ImagesThatAnAncestorSawCountAsSeenAndLostClassesAreNamed) {
  put_class_folders("photos", 10);
  put_class_folders("more", 5, 100);
  const auto first = vit_ok("train photos --config tiny.yaml --out first --json").json();
  vit_ok("train more --pretrained first --out second");
  EXPECT_EQ(vit_ok("eval photos --ckpt second --json").json()["seen_in_training"], first["train_images"]);
  fs::remove_all("more/green");
  EXPECT_THAT(vit_ok("train more --pretrained second").err, HasSubstr("no images of green"));
}

TEST_F(Score, LabelsThatAreDecimalsKeepTheirSpelling) {
  put_class_folders("photos", 10);
  for (const auto& [from, to] : {std::pair{"red", "0.5"}, {"green", "1.0"}, {"blue", "2.0"}})
    fs::rename(fs::path("photos") / from, fs::path("photos") / to);
  vit_ok("train photos --config tiny.yaml");
  EXPECT_EQ(vit_ok("eval --json").json()["accuracy"], 1);
  put("list.csv", "photos/1.0/0.png,1\nphotos/2.0/0.png,2.0\n");
  EXPECT_EQ(vit_ok("eval list.csv --json").json()["accuracy"], 1);
}

TEST_F(Score, TheAuditListsABurstThatIsAllInTheWrongFolder) {
  put_class_folders("photos", 30);
  for (int i = 0; i < 10; ++i) {
    const Image image = decode_image(tinted_png(0, 999));
    for (uint8_t& value : image.bytes()) value = static_cast<uint8_t>(value * (100 - 3 * i) / 100);
    put(fmt::format("photos/blue/burst{}.png", i), png_of(image));
  }
  const auto suspects =
      vit_ok("audit photos --json --pretrained " + source_file("tests/golden/families/hf_deit").string())
          .json()["suspect_labels"];
  const auto in_burst = [](const nlohmann::json& suspect) { return suspect["path"].dump().contains("burst"); };
  EXPECT_EQ(std::ranges::count_if(suspects, in_burst), 10);
}

}  // namespace
}  // namespace vit::test
