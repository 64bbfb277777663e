// What the commands tell someone who does not know them yet.

#include <fmt/format.h>

#include <regex>

#include "base/text.h"
#include "flows/advice.h"
#include "support/support.h"

namespace vit::test {
namespace {

using testing::AllOf;
using testing::StartsWith;

class Guidance : public InTempFolder {
 protected:
  void SetUp() override {
    InTempFolder::SetUp();
    put_class_folders("photos", 12);
    put("tiny.yaml", kTinyConfig);
    fs::create_directory_symlink(source_file("tests/golden/families/hf_dinov2_registers"), "backbone");
  }
};

TEST_F(Guidance, ARunEndsWithItsVerdictAndKeepsItsInternalsForVerbose) {
  const Outcome plain = vit_ok("train photos --pretrained backbone --out run");
  EXPECT_THAT(plain.out,
              AllOf(StartsWith("Accuracy "), HasSubstr("(likely "), HasSubstr(" ms on this machine"),
                    HasSubstr("Next:\n  - "), testing::EndsWith("Report: run/report.html\nModel: run/final.pt\n")));
  EXPECT_THAT(plain.err, AllOf(Not(HasSubstr("penalty")), Not(HasSubstr("kernels"))));
  EXPECT_THAT(vit_ok("train photos --pretrained backbone --verbose").err,
              AllOf(HasSubstr("penalty"), HasSubstr("kernels")));
  EXPECT_THAT(read_file("run/report.html"), AllOf(HasSubstr("What to do next"), Not(HasSubstr("<h2>Loss"))));
}

TEST_F(Guidance, WrongLabelsAreNoticedAndLeadTheReport) {
  put_class_folders("photos", 40);
  for (int i = 0; i < 6; ++i) put(fmt::format("photos/red/wrong{}.png", i), tinted_png(2, 900 + i));
  EXPECT_THAT(vit_ok("train photos --pretrained backbone --precision fp32 --set adapt.head_epochs=0 --set "
                     "data.keep_together=copies")
                  .out,
              AllOf(HasSubstr("Weakest: red ("), HasSubstr("Review them: vit label photos")));
  const std::string page = read_file("runs/latest/report.html");
  EXPECT_LT(page.find("taken for blue"), page.find("<table"));
}

TEST(Advice, FollowsTheEvidence) {
  const Settings settings{
      .data = {.path = "photos"}, .model = {.pretrained = "some/model"}, .adapt = {.enabled = true}};
  const auto first = [&](const Diagnosis& diagnosis) {
    return advise(settings, diagnosis, {.train_images = 1000}).at(0);
  };
  EXPECT_THAT(first({0.9, 0.85}), HasSubstr("Add images: a trial with half as many scored 5.0 points lower"));
  EXPECT_THAT(first({0.9, 0.895}), HasSubstr("would change little"));
  EXPECT_THAT(first({0.9, 0.85, 30}), HasSubstr("Some training images look like another class"));
  EXPECT_THAT(first({0.9, 0.9, 3, 0.04}), HasSubstr("--epochs"));
  EXPECT_THAT(first({0.99}), HasSubstr("Try it"));
  EXPECT_THAT(first({}), HasSubstr("too few"));
}

TEST_F(Guidance, RunsAreListedSideBySide) {
  EXPECT_THAT(vit_ok("runs").out, HasSubstr("no runs"));
  const auto first = vit_ok("train photos --config tiny.yaml --out elsewhere --json").json();
  vit_ok("train photos --pretrained backbone");
  fs::copy(source_file("tests/golden/format-1/run"), "runs/old");
  fs::copy("runs/old", "runs/unfinished");
  fs::remove("runs/unfinished/final.pt");
  fs::copy("runs/old", "runs/damaged");
  put("runs/damaged/final.pt", "no model");
  const Outcome outcome = vit_ok("runs --json");
  EXPECT_THAT(outcome.err, HasSubstr("leaving out runs/damaged"));
  const auto lines = split(trim(outcome.out), '\n');
  ASSERT_EQ(lines.size(), 4);
  const auto run = nlohmann::json::parse(lines[0]);
  EXPECT_EQ(run["run"], "elsewhere");
  EXPECT_EQ(run["score"], first["accuracy"]);
  EXPECT_EQ(run["predict_seconds"], first["predict_seconds"]);
  EXPECT_EQ(run["model_bytes"], fs::file_size("elsewhere/final.pt"));
  EXPECT_THAT(vit_ok("runs").out, AllOf(HasSubstr("from scratch"), HasSubstr("(latest)"), HasSubstr("not finished")));
}

TEST_F(Guidance, WhatWouldBeIgnoredIsRefused) {
  for (const auto& [arguments, message] :
       {std::pair{"train photos --pretrained backbone --device cpu --lr 0.01", "train.lr is only for a fine-tune"},
        {"train photos --pretrained backbone --epochs 1 --set augment.mixup=0.2", "augment.mixup is only for"},
        {"train photos --config tiny.yaml --set adapt.blocks=1", "adapt.blocks is only for"},
        {"train photos --config tiny.yaml --set train.momentum=0.5", "only for sgd"},
        {"predict photos --set train.lr=1", "`predict` would ignore it"},
        {"predict photos --epochs 3", "has no use for --epochs, which is for train"},
        {"predict photos --topk 3", "the nearest is --top-k"},
        {"predict photos --min-confidence 90", "expected a number from 0 to 1, but got `90`"},
        {"export --out model", "give --format"},
        {"serve --json", "has no use for --json"},
        {"label photos --json", "--next"}}) {
    const Outcome outcome = vit(arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  vit_ok("train photos --pretrained backbone --out run");
  vit_ok("train --config run/config.yaml");
  vit_ok("train photos --pretrained backbone --epochs 1 --lr 0.01 --set augment.crop_scale=1");
  EXPECT_EQ(vit_ok("predict photos --model run").out, vit_ok("predict photos --ckpt run").out);
}

TEST_F(Guidance, ASampleSubmissionIsFilledInAsItAsks) {
  put("test/a.png", tinted_png(0, 500));
  put("test/b.png", tinted_png(2, 501));
  const auto filled = [](const std::string& sample) {
    put("sample.csv", sample);
    const Outcome outcome = vit("predict sample.csv --submission");
    return outcome.status == 0 ? outcome.out : outcome.err;
  };
  vit_ok("train photos --pretrained backbone");
  EXPECT_EQ(filled("Id;Kind\r\nb;red\r\na;red\r\n"), "Id,Kind\nb,blue\na,red\n");
  const auto cells = split(split(filled("id,is_blue,is_red,is_green\nb,0,0,0\n"), '\n').at(1), ',');
  EXPECT_GT(std::stod(cells.at(1)), std::stod(cells.at(2)) + std::stod(cells.at(3)));
  EXPECT_THAT(filled("id,label\na,0\n"), HasSubstr("it asks for numbers"));
  EXPECT_THAT(filled("id,cat,dog\na,0,0\n"), HasSubstr("are not the model's classes"));
  EXPECT_THAT(filled("test/a.png,red\ntest/b.png,red\n"), HasSubstr("has a header"));

  EXPECT_THAT(filled("id,label\nnowhere.png,red\n"), HasSubstr("its pictures cannot be read"));

  fs::remove_all("photos/green");
  vit_ok("train photos --pretrained backbone");
  EXPECT_GT(std::stod(split(filled("id,label\na,0.5\n"), ',').at(2)), 0.5) << "red is the second of two classes";
  put("sample.csv", "id,label\nb,0\n");
  EXPECT_LT(std::stod(split(vit_ok("predict sample.csv --submission --probabilities").out, ',').at(2)), 0.5);
}

TEST_F(Guidance, SortingAgainSaysWhatWouldNowGoElsewhere) {
  vit_ok("train photos --config tiny.yaml");
  put_class_folders("new", 2, 700);
  EXPECT_THAT(vit_ok("sort new --out sorted").err, HasSubstr("2 in sorted/red"));
  fs::rename("sorted/red/700.png", "sorted/blue/700-by-hand.png");
  EXPECT_THAT(vit_ok("sort new --out sorted").err, Not(HasSubstr("warning")));
  EXPECT_THAT(vit_ok("sort new --out sorted --threshold red=0").err,
              HasSubstr("4 photos stay where an earlier sort put them"));
}

TEST_F(Guidance, ARareClassesTradesRestOnAllItsImages) {
  for (int i = 12; i < 100; ++i) put(fmt::format("photos/{}/{}.png", i < 90 ? "red" : "blue", i), tinted_png(0, i));
  const auto threshold =
      vit_ok("train photos --pretrained backbone --precision fp32 --recall blue=0.6 --json").json()["thresholds"][0];
  EXPECT_THAT(read_file("runs/latest/report.html"),
              HasSubstr(fmt::format("<td>{:.3g}</td><td>{:.0f} of {}</td>", threshold["threshold"].get<double>(),
                                    threshold["recall"].get<double>() * threshold["images"].get<double>(),
                                    threshold["images"].get<int>())));
}

TEST_F(Guidance, TheTradesAreShownEvenWithNoMistakes) {
  for (int i = 12; i < 90; ++i) put(fmt::format("photos/red/{}.png", i), tinted_png(0, i));
  EXPECT_EQ(vit_ok("train photos --pretrained backbone --precision fp32 --json").json()["accuracy"], 1);
  EXPECT_THAT(read_file("runs/latest/report.html"), HasSubstr("Catching blue"));
}

TEST(Help, EveryCommandHasAnExampleAndNoParserResidue) {
  EXPECT_EQ(vit_ok("--version").out, "vit " VIT_VERSION "\n");
  EXPECT_EQ(vit_ok("help train").out, vit_ok("train --help").out);
  EXPECT_THAT(vit_ok("--help").out, StartsWith("Example:"));
  for (const auto* command : {"train", "eval", "predict", "audit", "embed", "export", "info", "serve", "label", "sort",
                              "runs", "cache", "completion"}) {
    const std::string help = vit_ok(fmt::format("{} --help", command)).out;
    EXPECT_THAT(help, HasSubstr(fmt::format("Example: vit {}", command)));
    EXPECT_FALSE(std::regex_search(help, std::regex(R"(\b(TEXT|FLOAT|INT|REQUIRED|Excludes|Needs)\b)"))) << help;
    EXPECT_THAT(read_file(source_file("docs/commands.md")), HasSubstr(fmt::format("## {}", command)));
  }
}

TEST_F(Guidance, BashCompletesCommandsFlagsAndChoices) {
  put("completion.sh", vit_ok("completion bash").out + R"(
    COMP_WORDS=(vit "$@") COMP_CWORD=$#
    _vit vit "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[*]}" >offered)");
  for (const auto& [typed, offered] : {std::pair{"pre", "predict\n"},
                                       {"train --time", "--time-limit\n"},
                                       {"export --format o", "onnx\n"},
                                       {"predict pho", "\n"}}) {
    vit_ok("--version", fmt::format("bash completion.sh {};", typed));
    EXPECT_EQ(read_file("offered"), offered);
  }
}

}  // namespace
}  // namespace vit::test
