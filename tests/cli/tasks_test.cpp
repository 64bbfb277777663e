// Tags, numbers, long pictures, thresholds and unfamiliar pictures, from the data to the answers.

#include <fmt/format.h>

#include "base/random.h"
#include "base/text.h"
#include "support/answers.h"
#include "support/support.h"

namespace vit::test {
namespace {

using testing::EndsWith;
using testing::StartsWith;

/// Faint noise about those levels of red and green.
std::string coloured_png(int64_t red, int64_t green, uint64_t seed, int64_t width = 32) {
  Image image = noise_image(width, 32, seed);
  const std::array<int64_t, 3> levels{red, green, 60};
  for (int64_t i = 0; i < image.size(); ++i)
    image.bytes()[i] = static_cast<uint8_t>(levels.at(i % 3) + (image.bytes()[i] >> 2));
  return png_of(image);
}

class Tasks : public InTempFolder {
 protected:
  /// The tags say whether a picture is reddish and greenish. The number is its red, in thousands.
  static void put_lists(int count, int64_t width = 32) {
    std::string tags = "path,red,green\n";
    std::string numbers = "path,weight\n";
    for (int i = 0; i < count; ++i) {
      const int64_t red = (i % 2) * 120 + Random(i).below(60);
      put(fmt::format("photos/{}.png", i), coloured_png(red, i % 4 < 2 ? 20 : 160, i, width));
      tags += fmt::format("photos/{}.png,{},{}\n", i, i % 2, i % 4 / 2);
      numbers += fmt::format("photos/{}.png,{}\n", i, 1000 * red);
    }
    put("tags.csv", tags);
    put("numbers.csv", numbers);
    put("tiny.yaml", kTinyConfig);
  }

  static std::string pretrained() {
    return " --pretrained " + source_file("tests/golden/families/hf_dinov2_registers").string();
  }
  static nlohmann::json answer(const std::string& flags) {
    return vit_ok("predict --json --precision fp32 " + flags).json();
  }
};

TEST_F(Tasks, TagsGoFromAListToEveryFormOfAnswer) {
  put_lists(240);
  for (const std::string& recipe :
       {std::string(" --config tiny.yaml --set augment.cutmix=0.2"), pretrained() + " --set adapt.good_enough=1"}) {
    const auto result = vit_ok("train tags.csv --json" + recipe).json();
    EXPECT_EQ(result["task"], "multilabel");
    EXPECT_TRUE(result["accuracy"].is_null());
    EXPECT_GT(result["metrics"]["mean_average_precision"], 0.95);
    EXPECT_EQ(vit_ok("eval --json").json()["micro_f1"], result["metrics"]["micro_f1"]);
    EXPECT_THAT(answer("photos/3.png")["labels"], testing::UnorderedElementsAre("red", "green"));
    EXPECT_THAT(answer("photos/0.png")["labels"], testing::IsEmpty());
    EXPECT_EQ(answer("photos/0.png")["top"].size(), 2);
    EXPECT_THAT(answer("photos/0.png --threshold green=0")["labels"], ElementsAre("green"));
    EXPECT_THAT(vit_ok("predict photos/1.png --csv").out,
                testing::ContainsRegex("^path,labels,error.*\nphotos/1.png,red,"));
    EXPECT_THAT(vit_ok("predict photos/0.png --explain heat").out, HasSubstr("\t(no tags)"));
    EXPECT_THAT(read_file("runs/latest/report.html"), HasSubstr("mean average precision"));
  }
}

TEST_F(Tasks, ANumberComesInTheDatasUnitWithAnInterval) {
  put_lists(240);
  EXPECT_THAT(vit("train numbers.csv --config tiny.yaml --set data.task=auto --recall a=0.9 --task regression").err,
              HasSubstr("not for a number"));
  for (const std::string& recipe : {std::string(" --config tiny.yaml"), pretrained()}) {
    const auto metrics = vit_ok("train numbers.csv --task regression --json" + recipe).json()["metrics"];
    EXPECT_LT(metrics["mae"], metrics["baseline_mae"].get<double>() / 3);
    EXPECT_NEAR(vit_ok("eval --json").json()["mae"], metrics["mae"], 0.05 * metrics["mae"].get<double>());
    EXPECT_GT(vit_ok("eval numbers.csv --json").json()["interval_coverage"], 0.8);
    const auto heavy = answer("photos/1.png --explain heat");
    EXPECT_NEAR(heavy["value"], 150'000, 50'000);
    EXPECT_LT(heavy["interval"][0], heavy["value"]);
    EXPECT_THAT(vit_ok("predict photos/1.png --csv").out, StartsWith("path,value,low,high,error"));
    EXPECT_THAT(read_file("runs/latest/report.html"), HasSubstr("Its largest errors"));
  }
  EXPECT_EQ(vit("predict photos/1.png --min-confidence 0.5").status, 2);
}

TEST_F(Tasks, ForeignExportsLoadBackWithTheSameAnswers) {
  put_lists(120, 128);
  for (const auto* data : {"tags.csv", "numbers.csv --task regression"}) {
    for (const std::string& recipe :
         {std::string(" --config tiny.yaml --set 'model.image_size=[16,64]'"), pretrained()}) {
      vit_ok(fmt::format("train {} {}", data, recipe));
      const auto size = vit_ok("info --json").json()["model"]["image_size"];
      EXPECT_GT(size.at(1), 2 * size.at(0).get<int>());
      auto ours = answer("photos/1.png");
      ours["unfamiliar"] = nullptr;
      ours.erase("unfamiliarity");
      for (const auto* format : {"hf", "safetensors"}) {
        vit_ok(fmt::format("export --format {0} --out {0}", format));
        expect_same_answer(answer(fmt::format("photos/1.png --ckpt {}", format)), ours, 1e-3);
      }
    }
  }
}

TEST_F(Tasks, EachResumesBitForBitWithEveryAugmentationOnLongPictures) {
  put_lists(60, 128);
  for (const auto* data : {"tags.csv", "numbers.csv --task regression"}) {
    fs::remove_all("run");
    const std::string command = fmt::format(
        "train {} --resume --config tiny.yaml --out run --max-steps 9 --set train.save_steps=5 --set "
        "'model.image_size=[16,64]' "
        "--set augment.crop_scale=0.5 --set augment.trivial=true --set augment.erase=0.5 --set augment.mixup=1 "
        "--set augment.cutmix=1 --set augment.crop_padding=20 --set model.stem=conv",
        data);
    vit_ok(command);
    const std::string unbroken = read_file("run/final.pt");
    fs::remove("run/final.pt");
    EXPECT_THAT(vit_ok(command).err, HasSubstr("Resuming at step 5"));
    EXPECT_TRUE(read_file("run/final.pt") == unbroken) << data;
  }
}

TEST_F(Tasks, TheAuditFindsAWrongTagAndAWrongNumber) {
  put_lists(120);
  put("photos/odd.png", coloured_png(170, 20, 999));
  put("tags.csv", read_file("tags.csv") + "photos/odd.png,0,0\n");
  put("numbers.csv", read_file("numbers.csv") + "photos/odd.png,17000\n");
  const auto tag = vit_ok("audit tags.csv --json --report a.html" + pretrained()).json()["suspect_labels"].at(0);
  EXPECT_THAT(tag["path"], EndsWith("odd.png"));
  EXPECT_EQ(tag["suggested"], "red");
  const auto number =
      vit_ok("audit numbers.csv --task regression --json" + pretrained()).json()["suspect_labels"].at(0);
  EXPECT_THAT(number["path"], EndsWith("odd.png"));
}

TEST_F(Tasks, ARecallSetsAThresholdThatTravelsAndCanBeOverridden) {
  for (int i = 0; i < 400; ++i) {
    const bool is_defect = i % 5 == 0;
    put(fmt::format("photos/{}/{}.png", is_defect ? "a=défect" : "good", i),
        coloured_png((is_defect ? 50 : 0) + Random(i).below(100), 20, i));
  }
  EXPECT_THAT(vit("train photos --recall god=0.9" + pretrained()).err, HasSubstr("the nearest is `good`"));
  EXPECT_EQ(vit("train photos --recall good=90" + pretrained()).status, 2);
  const auto trade = vit_ok("train photos --json --recall a=défect=0.9" + pretrained()).json()["thresholds"].at(0);
  EXPECT_NEAR(trade["recall"], 0.9, 0.02);
  EXPECT_GT(trade["false_alarms"], 0.2);
  EXPECT_EQ(vit_ok("info --json").json()["thresholds"]["a=défect"], trade["threshold"]);
  const auto recall_with = [](const std::string& flags) {
    return vit_ok("eval photos --json " + flags).json()["per_class"][0]["recall"].get<double>();
  };
  EXPECT_NEAR(recall_with(""), 0.9, 0.07);
  EXPECT_LT(recall_with("--threshold a=défect=0.5"), 0.7);
  EXPECT_THAT(read_file("runs/latest/report.html"), HasSubstr("Catching a=défect"));
}

TEST_F(Tasks, AnUnfamiliarPictureIsMarkedAndKeepsItsLabel) {
  put_class_folders("photos", 40);
  put("odd.png", striped_png(true, 0));
  for (const auto* flags : {"", " --epochs 2 --set train.holdout_fraction=0.3"}) {
    vit_ok("train photos" + pretrained() + flags);
    EXPECT_EQ(answer("photos/red/0.png")["unfamiliar"], false);
    EXPECT_EQ(answer("odd.png")["unfamiliar"], true);
  }
  EXPECT_TRUE(answer("odd.png")["label"].is_string());
  EXPECT_TRUE(answer("odd.png --min-confidence 0.01")["label"].is_null());
  EXPECT_THAT(vit_ok("predict odd.png").out, EndsWith("%\t(unfamiliar)\n"));
  EXPECT_THAT(vit_ok("predict odd.png --csv").out,
              testing::MatchesRegex("path,label,confidence,error,unfamiliar\n.*,,true\n"));
  EXPECT_TRUE(answer("odd.png --set model.image_size=64")["unfamiliar"].is_null()) << "its features are other ones";
  put("tiny.yaml", kTinyConfig);
  vit_ok("train photos --config tiny.yaml");
  EXPECT_TRUE(answer("odd.png")["unfamiliar"].is_null());
}

}  // namespace
}  // namespace vit::test
