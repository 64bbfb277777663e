#include "vit/labelling.h"

#include <fmt/format.h>

#include "base/random.h"
#include "label/herding.h"
#include "label/quick_head.h"
#include "support/support.h"

namespace vit::test {
namespace {

/// Around the axes of their kinds.
Points clusters(const std::vector<int64_t>& kinds) {
  Points points(std::ssize(kinds), 20);
  Random random(1);
  for (int64_t i = 0; i < points.count(); ++i) {
    for (float& value : points[i]) value = static_cast<float>(random.uniform(-0.1, 0.1));
    points[i][kinds[i]] += 1;
  }
  points.normalize();
  return points;
}

TEST(QuickHead, MeetsTheNormalEquations) {
  std::vector<int64_t> kinds(300);
  Points targets(300, 3);
  for (int64_t i = 0; i < 300; ++i) targets[i][kinds[i] = i % 3] = 1;
  const Points features = clusters(kinds);
  const QuickHead head(features, targets);
  Points axes(21, 20);  // The last is the origin.
  for (int64_t i = 0; i < 20; ++i) axes[i][i] = 1;
  const Points on_axes = head.scores(axes);
  const Points scores = head.scores(features);
  for (int64_t axis = 0; axis < 20; ++axis) {
    double pull = 0;
    for (int64_t i = 0; i < 300; ++i) pull += features[i][axis] * (targets[i][1] - scores[i][1]);
    EXPECT_NEAR(pull, on_axes[axis][1] - on_axes[20][1], 2e-3);
  }
}

TEST(Herding, AsksAboutEachKindAndThenAboutWhatIsDoubtful) {
  std::vector<int64_t> kinds(200);
  std::fill_n(kinds.begin(), 60, 1);
  std::fill_n(kinds.begin(), 15, 2);
  const Points pool = clusters(kinds);
  const auto kinds_chosen = [&](const std::vector<float>& doubts, const Points& labelled, int64_t count) {
    std::vector<int64_t> chosen = herd(pool, doubts, labelled, count);
    for (int64_t& each : chosen) each = kinds[each];
    return chosen;
  };
  std::vector<float> doubts(200, 1);
  EXPECT_THAT(kinds_chosen(doubts, {}, 3), ElementsAre(0, 1, 2));
  EXPECT_THAT(kinds_chosen(doubts, clusters({0}), 1), ElementsAre(1));
  std::fill_n(doubts.begin(), 15, 100);
  EXPECT_THAT(kinds_chosen(doubts, {}, 1), ElementsAre(2));
}

class Labels : public InTempFolder {
 protected:
  void SetUp() override {
    InTempFolder::SetUp();
    for (int i = 0; i < 30; ++i) put(fmt::format("pile/{}.png", i), tinted_png(i % 3, i));
  }

  static std::string backbone() { return source_file("tests/golden/families/hf_dinov2_registers"); }

  static std::unique_ptr<Labelling> open(const std::string& photos = "pile") {
    auto labelling = std::make_unique<Labelling>(
        LabelOptions{{.overrides = {"data.path=" + photos, "model.pretrained=" + backbone()}}});
    while (labelling->look_further()) continue;
    return labelling;
  }

  static void answer(Labelling& labelling, int number, const std::string& label, bool is_confirmed = false) {
    labelling.answer({{labelling.photo_at(fmt::format("pile/{}.png", number)).value_or(-1), label, is_confirmed}});
  }
};

TEST_F(Labels, TheListHasEachAnswerApartFromWhatWasSuggested) {
  const auto labelling = open();
  answer(*labelling, 0, "red");
  answer(*labelling, 1, "=green");
  answer(*labelling, 3, "Red", /*is_confirmed=*/true);
  answer(*labelling, 6, "red ; =green");
  const std::string start = "path,label,suggested,how\npile/0.png,red,,chosen\npile/1.png,'=green,,chosen\n";
  EXPECT_EQ(read_file("labels.csv"), start + "pile/3.png,red,red,confirmed\npile/6.png,'=green;red,red,chosen\n");
  const LabellingStatus status = open()->status();
  EXPECT_EQ(std::tuple(status.labelled, status.foreseen, status.foreseen_rightly), std::tuple(4, 2, 1));

  labelling->rename("red", "=green");
  EXPECT_EQ(labelling->labelled_as("=green").size(), 4);
  labelling->undo();
  labelling->undo();
  EXPECT_EQ(read_file("labels.csv"), start + "pile/3.png,red,red,confirmed\n");
}

TEST_F(Labels, WhatOthersWriteToTheListIsKept) {
  const auto labelling = open();
  put("labels.csv", "\xef\xbb\xbfPath;Label\r\nelsewhere.jpg;cat\r\npile/1.png;green\r\n");
  answer(*labelling, 0, "red");
  EXPECT_EQ(read_file("labels.csv"),
            "path,label,suggested,how\nelsewhere.jpg,cat,,chosen\npile/1.png,green,,chosen\npile/0.png,red,,chosen\n");
  put("labels.csv", "path,label,notes\npile/1.png,green,mine\n");
  EXPECT_THAT(message_of([&] { answer(*labelling, 0, "red"); }),
              HasSubstr("labels.csv: it is not a list of path,label"));
  EXPECT_THAT(read_file("labels.csv"), HasSubstr("mine"));
}

TEST_F(Labels, ClassesKeepTheirOrderAndPhotosTheirRowsBehindALink) {
  const auto labelling = open();
  for (const auto& [number, label] : {std::pair{0, "red"}, {1, "green"}, {3, "red"}, {0, "green"}})
    answer(*labelling, number, label);
  EXPECT_EQ(labelling->status().classes.at(0).first, "red");
  fs::create_directory_symlink("pile", "link");
  EXPECT_EQ(open("link")->status().labelled, 3);
}

TEST_F(Labels, ACorrectionWritesTheFoldersLabelsToo) {
  put_class_folders("photos", 4);
  const auto labelling = open("photos");
  EXPECT_FALSE(fs::exists("labels.csv"));
  labelling->answer({{labelling->photo_at("photos/red/0.png").value_or(-1), "blue"}});
  EXPECT_THAT(read_file("labels.csv"),
              testing::AllOf(HasSubstr("photos/red/1.png,red,,given\n"), HasSubstr("photos/red/0.png,blue,,chosen\n")));
}

TEST_F(Labels, NextPrintsWhatHasNoLabelYet) {
  put("pile/broken.png", "no picture");
  put("labels.csv", "path,label\npile/0.png,red\npile/1.png,green\n");
  const auto paths = vit_ok("label pile --next 99 --json --pretrained " + backbone()).json()["paths"];
  EXPECT_EQ(paths.size(), 28);
  EXPECT_EQ(std::stoi(fs::path(paths[0].get<std::string>()).stem()) % 3, 2) << "no blue photo has a label";
}

TEST_F(Labels, APileCanBeAudited) {
  fs::copy("pile/0.png", "pile/copy.png");
  const auto audit = vit_ok("audit pile --json --report audit.html").json();
  EXPECT_EQ(audit["exact_duplicates"].size(), 1);
  EXPECT_EQ(audit["labels_checked"], false);
}

}  // namespace
}  // namespace vit::test
