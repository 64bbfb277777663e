// The report, the audit and the heat maps.

#include <fmt/format.h>

#include "base/text.h"
#include "image/decode.h"
#include "image/encode.h"
#include "support/support.h"

namespace vit::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::EndsWith;

class Insight : public InTempFolder {
 protected:
  void SetUp() override {
    InTempFolder::SetUp();
    put_class_folders("photos", 40);
    put("tiny.yaml", kTinyConfig);
  }

  static std::string audit(const std::string& more) {
    return fmt::format("audit {} --pretrained {}", more, source_file("tests/golden/families/hf_vit").string());
  }

  static std::map<fs::path, std::string> contents_of(const fs::path& folder) {
    std::map<fs::path, std::string> files;
    for (const fs::path& path : fs::recursive_directory_iterator(folder))
      files[path] = fs::is_directory(path) ? "" : read_file(path);
    return files;
  }
};

TEST_F(Insight, TheAuditFindsWhatWasPlantedAndChangesNothing) {
  fs::rename("photos/red/3.png", "photos/blue/really-red.png");
  put("photos/red/cut.png", tinted_png(0, 1).substr(0, 100));
  fs::copy("photos/green/5.png", "photos/green/twin.png");
  put("photos/rare/a.png", png_of(scene(1)));
  put("more/green/small.jpg", encode_jpeg(shrunk_to(scene(1), 64)));
  const auto before = contents_of("photos");
  const json found = vit_ok(audit("photos --eval-data more --json --report audit.html")).json();
  EXPECT_EQ(contents_of("photos"), before);

  EXPECT_EQ(found["images"], 123);
  ASSERT_EQ(found["unreadable"].size(), 1);
  EXPECT_THAT(found["unreadable"][0]["path"].get<std::string>(), EndsWith("red/cut.png"));
  ASSERT_EQ(found["duplicates"].size(), 2);
  EXPECT_THAT(found["duplicates"][0].get<std::vector<std::string>>(),
              ElementsAre(EndsWith("small.jpg"), EndsWith("rare/a.png")));
  EXPECT_EQ(found["duplicates_across_splits"], json::array({found["duplicates"][0]}));
  EXPECT_EQ(found["duplicates_across_classes"], json::array({found["duplicates"][0]}));
  EXPECT_EQ(found["exact_duplicates"], json::array({found["duplicates"][1]}));
  EXPECT_THAT(found["suspect_labels"][0]["path"].get<std::string>(), EndsWith("really-red.png"));
  EXPECT_EQ(found["suspect_labels"][0]["suggested"], "red");
  EXPECT_EQ(found["tiny_classes"], json::array({{{"label", "rare"}, {"images", 1}}}));
  EXPECT_THAT(read_file("audit.html"), AllOf(HasSubstr("really-red.png"), HasSubstr("data:image/jpeg")));
  EXPECT_THAT(vit_ok(audit("photos")).out, HasSubstr("really-red.png: blue, but looks like red"));
}

TEST_F(Insight, AnAuditWithNoBackboneSaysThatItLeftTheLabels) {
  const Outcome outcome = vit_ok("audit photos --config scratch.yaml --json");
  EXPECT_EQ(outcome.json()["labels_checked"], false);
  EXPECT_THAT(outcome.err, HasSubstr("labels are not checked"));
  EXPECT_EQ(vit(audit("photos --report photos/red/1.png")).status, 2);
}

TEST_F(Insight, AFileThatIsInBothSplitsIsReportedAsSuch) {
  put("val.txt", "photos/red/1.png\tred\n");
  const json found = vit_ok("audit photos --eval-data val.txt --config scratch.yaml --json").json();
  EXPECT_EQ(found["duplicates_across_splits"].size(), 1);
}

TEST_F(Insight, TrainingWarnsOfTwinsAcrossAGivenSplit) {
  put("photos/red/scene.png", png_of(scene(1)));
  put("val/red/copy.jpg", encode_jpeg(shrunk_to(scene(1), 64)));
  put("val/red/other.png", png_of(scene(2)));
  EXPECT_THAT(vit_ok("train photos --eval-data val --config tiny.yaml --max-steps 1").err,
              AllOf(HasSubstr("1 evaluation images are copies"), HasSubstr("copy.jpg")));
}

TEST_F(Insight, EvalWritesAReportOnRequest) {
  vit_ok("train photos --config tiny.yaml");
  EXPECT_THAT(read_file("runs/latest/report.html"), AllOf(HasSubstr("What the model sees"), Not(HasSubstr("refresh"))));
  fs::rename("photos/red/3.png", "photos/blue/really-red.png");
  vit_ok("eval photos --report scores.html");
  EXPECT_THAT(read_file("scores.html"),
              AllOf(HasSubstr("99.2%"), HasSubstr("taken for red"), HasSubstr("really-red.png")));
}

TEST_F(Insight, TheReportUpdatesDuringARun) {
  const Process run("train photos --config tiny.yaml --epochs 1000000 --out run");
  while (run.running() && !fs::exists("run/report.html")) usleep(20'000);
  EXPECT_THAT(read_file("run/report.html"), AllOf(HasSubstr("not finished"), HasSubstr("<h2>Loss")));
  run.signal(SIGTERM);
  EXPECT_EQ(run.wait().status, 143);
}

/// Grey noise with a red square in one cell of a 4x4 grid, or in none for -1.
std::string marked_png(int64_t cell, uint64_t seed) {
  const Image image = noise_image(32, 32, seed);
  for (int64_t i = 0; i < image.size(); ++i) {
    const bool inside = i / 3 / 32 / 8 * 4 + i / 3 % 32 / 8 == cell;
    const int red = i % 3 == 0 ? 255 : 0;
    image.bytes()[i] = inside ? red : 96 + image.bytes()[i] / 4;
  }
  return png_of(image);
}

TEST_F(Insight, AHeatMapPointsAtWhatDecidedTheClass) {
  for (int i = 0; i < 96; ++i)
    put(fmt::format("marks/{}/{}.png", i % 2, i), marked_png(i % 2 == 1 ? i / 2 % 16 : -1, i));
  vit_ok("train marks --config tiny.yaml");
  for (const int cell : {1, 6, 12}) put(fmt::format("new/{:02}/same-name.png", cell), marked_png(cell, 999));
  for (const auto* precision : {"fp32", "int8"}) {
    const auto lines =
        split(trim(vit_ok(fmt::format("predict new --explain heat --json --precision {}", precision)).out), '\n');
    std::vector<int64_t> hottest;
    for (const std::string& line : lines) {
      const json answer = json::parse(line);
      EXPECT_EQ(decode_image(read_file(answer["heat_map"].get<std::string>())).width, 320);
      std::vector<double> heat;
      for (const json& row : answer["heat"]) heat.insert(heat.end(), row.begin(), row.end());
      hottest.push_back(std::ranges::max_element(heat) - heat.begin());
    }
    EXPECT_THAT(hottest, ElementsAre(1, 6, 12));
  }
  EXPECT_EQ(std::distance(fs::directory_iterator("heat"), {}), 3);
  EXPECT_EQ(vit("predict new --explain new/heat").status, 2);
}

}  // namespace
}  // namespace vit::test
