// vit replaces only what it wrote, writes nothing into the data, and loses no work to one bad input.

#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <numeric>

#include "base/text.h"
#include "support/support.h"
#include "vit/classifier.h"

namespace vit::test {
namespace {

using testing::AllOf;

class OwnFiles : public InTempFolder {
 protected:
  void SetUp() override {
    InTempFolder::SetUp();
    put_class_folders("photos", 10);
    put("tiny.yaml", kTinyConfig);
  }
  static constexpr auto kTrain = "train photos --config tiny.yaml ";
  static std::string backbone() { return source_file("tests/golden/families/hf_deit"); }

  static void expect_refusal(const std::string& arguments, const std::string& words) {
    const Outcome outcome = vit(arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(words)) << arguments;
  }
};

TEST_F(OwnFiles, OtherPeoplesFilesSurvive) {
  const std::array theirs{"out/step-100.pt",    "out/step-1.pt",
                          "out/.draft.partial", "old/step-0000001.pt",
                          "index.html",         "hf/preprocessor_config.json",
                          "mine.npy",           "runs/latest"};
  for (const auto* file : theirs) put(file, "mine");
  vit_ok(kTrain + std::string("--out out --set train.save_steps=2 --set train.keep_checkpoints=1"));
  expect_refusal(kTrain + std::string("--out old"), "step-0000001.pt");
  expect_refusal("eval --ckpt out --report index.html", "vit did not write it");
  expect_refusal("export --ckpt out --format hf --out hf", "preprocessor_config.json is there already");
  expect_refusal("embed photos --ckpt out --out mine.npy", "mine.npy is there already");
  for (const auto* file : theirs) EXPECT_EQ(read_file(file), "mine") << file;
  for (int again = 0; again < 2; ++again) {
    vit_ok("eval --ckpt out --report ours.html");
    vit_ok("export --ckpt out --format hf --out ours");
    vit_ok("embed photos --ckpt out --out ours.npy");
  }
}

TEST_F(OwnFiles, NothingIsWrittenIntoTheData) {
  vit_ok(kTrain);
  for (const auto* command : {"predict photos/red/0.png --explain photos/heat", "eval --report photos/x.html",
                              "audit photos --config tiny.yaml --report photos/x.html",
                              "embed photos --out photos/x.npy", "export --format onnx --out photos/x.onnx"}) {
    expect_refusal(command, "inside the data");
  }
  EXPECT_EQ(std::distance(fs::directory_iterator("photos"), {}), 3);
}

TEST_F(OwnFiles, AFinishedRunDoesNotAnswerForOtherData) {
  vit_ok(kTrain + std::string("--out run"));
  put_class_folders("other", 10, 100);
  expect_refusal("train other --out run --resume", "27 training images are new and 27 are gone");
  fs::rename("photos", "moved");
  EXPECT_THAT(vit_ok("train moved --out run --resume").err, HasSubstr("already finished"));
  fs::rename("moved/red", "moved/pink");
  expect_refusal("train moved --out run --resume", "their classes changed");
}

TEST_F(OwnFiles, ARunThatATimeLimitThinnedResumesAndSaysWhatOverran) {
  put_class_folders("photos", 300);
  const std::string train =
      "train photos --json --time-limit 0.001 --epochs 3 --set data.eval_fraction=0 --set train.save_steps=1 --out run "
      "--resume --pretrained " +
      backbone();
  const Outcome first = vit_ok(train);
  ASSERT_THAT(first.err, AllOf(HasSubstr("room for only"), HasSubstr("is overrun: loading the model")));
  fs::remove("run/final.pt");
  const Outcome second = vit_ok(train);
  EXPECT_THAT(second.err, HasSubstr("Resuming at step"));
  EXPECT_EQ(second.json()["train_images"], first.json()["train_images"]);
}

TEST_F(OwnFiles, TheModelIsSavedThoughItsReportCannotBe) {
  vit_ok(kTrain + std::string("--out run --set train.save_steps=24"));
  fs::remove("run/final.pt");
  fs::remove("run/report.html");
  put("run/report.html/in the way", "");
  const Outcome outcome = vit("train --resume run");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("saved as run/final.pt"));
  EXPECT_EQ(vit_ok("predict photos/red/0.png --ckpt run/final.pt --json").json()["label"], "red");
}

TEST_F(OwnFiles, ADamagedArchiveAmongTheInputsCostsOnlyItsOwnAnswer) {
  vit_ok(kTrain);
  put("cut.zip", "PK\3\4 and no more");
  put("inputs", "photos/red/0.png\ncut.zip\nphotos/blue/0.png\n");
  for (const auto* inputs : {"photos/red/0.png cut.zip photos/blue/0.png", "- <inputs"}) {
    const Outcome outcome = vit(std::string("predict --csv ") + inputs);
    EXPECT_EQ(outcome.status, 3);
    EXPECT_THAT(split(outcome.out, '\n'), ElementsAre(HasSubstr("path"), HasSubstr(",red,"),
                                                      HasSubstr("cut.zip,,,the zip"), HasSubstr(",blue,"), ""));
  }
}

TEST_F(OwnFiles, ALongLivedClassifierSeesReplacedArchivesAndKeepsFewOpen) {
  vit_ok(kTrain);
  const Classifier classifier("runs/latest");
  for (int colour = 0; colour < 2; ++colour) {
    put_archive("in.zip", {{"x.png", tinted_png(colour, 0)}});
    EXPECT_EQ(classifier.predict(classifier.find_images("in.zip").at(0)).top[0].label, colour == 0 ? "red" : "green");
  }
  const auto open_files = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  const auto before = open_files();
  for (int i = 0; i < 300; ++i) {
    fs::copy("in.zip", fmt::format("{}.zip", i));
    ASSERT_EQ(classifier.predict(fmt::format("{}.zip/x.png", i)).top[0].label, "green");
  }
  EXPECT_LT(open_files(), before + 100);
}

TEST_F(OwnFiles, AListSkipsAndCountsWhatIsNoImage) {
  put("huge.png", "");
  fs::resize_file("huge.png", size_t{3} << 29);
  fs::create_directory("folder.png");
  ASSERT_EQ(mkfifo("pipe.png", 0600), 0);
  std::string list;
  for (const auto* name : {"huge.png", "folder.png", "pipe.png"}) list += fs::absolute(name).string() + ",red\n";
  for (int i = 0; i < 20; ++i)
    list += fmt::format("{}/{}/{}.png,{}\n", fs::absolute("photos").string(), i % 2 == 0 ? "red" : "blue", i / 2,
                        i % 2 == 0 ? "red" : "blue");
  put("list.csv", list + "photos/green/0.png,\n");
  EXPECT_EQ(vit_ok("train list.csv --config tiny.yaml --json").json()["skipped"], 4);
}

TEST_F(OwnFiles, PicturesInFormatsThatAreNotReadAreCountedAndNamed) {
  put("photos/red/x.jp2", std::string("\0\0\0\fjP  \r\n", 10));
  const Outcome trained = vit_ok(kTrain + std::string("--json"));
  EXPECT_EQ(trained.json()["skipped"], 1);
  EXPECT_THAT(trained.err, HasSubstr("x.jp2: JPEG 2000 is not read"));
  EXPECT_EQ(vit("predict photos").status, 3);
  EXPECT_EQ(vit_ok("eval photos --json").json()["skipped"], 1);
}

TEST_F(OwnFiles, AFolderThatCannotBeReadIsSkipped) {
  fs::create_directory("photos/lost+found");
  fs::permissions("photos/lost+found", fs::perms::none);
  // Root may read anything, until it gives that up.
  const std::string launcher = geteuid() == 0 ? "setpriv --bounding-set=-dac_override,-dac_read_search" : "";
  const Outcome outcome = Process(kTrain, "", launcher).wait();
  fs::permissions("photos/lost+found", fs::perms::owner_all);
  if (outcome.err.contains("setpriv")) GTEST_SKIP() << outcome.err;
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("lost+found: Permission denied"));
}

TEST_F(OwnFiles, WarningsStayOutOfTheOutputWhenStandardErrorIsClosed) {
  put("photos/red/bad.png", "x");
  EXPECT_EQ(vit("embed photos --out open.npy --ckpt " + backbone()).status, 3);
  EXPECT_EQ(
      Process("embed photos --out closed.npy --ckpt " + backbone(), "", R"(sh -c '"$0" "$@" 2>&-')").wait().status, 3);
  EXPECT_TRUE(read_file("closed.npy") == read_file("open.npy"));
}

TEST_F(OwnFiles, PredictAnswersAListInItsOwnSpellingWithAColumnForEachClass) {
  vit_ok(kTrain);
  put("test/b7.png", tinted_png(0, 0));
  put("test/a3.png", tinted_png(2, 0));
  put("test.csv", "id,age,site\nb7,4,x\na3,5,y\n");
  const auto lines = split(vit_ok("predict test.csv --csv --all-classes").out, '\n');
  ASSERT_THAT(lines, ElementsAre("path,label,confidence,error,blue,green,red", testing::StartsWith("b7,red,"),
                                 testing::StartsWith("a3,blue,"), ""));
  EXPECT_EQ(split(lines[1], ',').at(6), split(lines[1], ',').at(2));
}

TEST_F(OwnFiles, ThousandsOfClassesNeedNoMatrixInMemory) {
  std::vector<int> names(4000);
  std::ranges::iota(names, 0);
  put("list.csv", "photos/red/0.png,0\nphotos/blue/0.png,3999\n");
  vit_ok(fmt::format("train list.csv --config tiny.yaml --epochs 1 --set 'data.class_names={}'", names));
  const Evaluation evaluation = Classifier("runs/latest").evaluate({.data = "list.csv"});
  EXPECT_TRUE(evaluation.confusion.empty());
  EXPECT_THAT(evaluation.cells,
              ElementsAre(testing::Field(&Confusion::truth, 0), testing::Field(&Confusion::truth, 3999)));
}

TEST_F(OwnFiles, ConfigsQuoteNamesThatOtherReadersWouldRetype) {
  vit_ok(kTrain +
         std::string(R"(--epochs 1 --out run --set 'data.class_names={red: "007", green: "true", blue: sky}')"));
  EXPECT_THAT(read_file("run/config.yaml"), HasSubstr("{red: '007', green: 'true', blue: sky}"));
}

}  // namespace
}  // namespace vit::test
