#include <fmt/format.h>

#include <csignal>

#include "base/text.h"
#include "support/support.h"
#include "support/tensors.h"
#include "weights/checkpoint.h"

namespace vit::test {
namespace {

using nlohmann::json;

class Commands : public InTempFolder {
 protected:
  void SetUp() override {
    InTempFolder::SetUp();
    put_class_folders("photos", 20);
    put("tiny.yaml", kTinyConfig);
  }
  static json train(const std::string& more = "photos") {
    return vit_ok("train --config tiny.yaml --json " + more).json();
  }
  static std::vector<std::string> lines(const std::string& text) { return split(trim(text), '\n'); }
};

TEST_F(Commands, TrainEvalAndPredictFollowOneAnother) {
  const json trained = train();
  EXPECT_EQ(trained["classes"], json({"blue", "green", "red"}));
  EXPECT_EQ(json({trained["train_images"], trained["eval_images"], trained["steps"], trained["accuracy"]}),
            json({54, 6, 42, 1.0}));
  for (const auto* file : {"final.pt", "config.yaml", "train.txt", "eval.txt", "metrics.csv", "report.html"}) {
    EXPECT_GT(fs::file_size(fs::path("runs/latest") / file), 0) << file;
  }
  const Outcome evaluated = vit_ok("eval --ckpt final.pt --json");
  EXPECT_THAT(evaluated.err, HasSubstr("Using " + trained["checkpoint"].get<std::string>()));
  EXPECT_EQ(evaluated.json()["confusion"], json({{2, 0, 0}, {0, 2, 0}, {0, 0, 2}}));
  EXPECT_EQ(evaluated.json()["seen_in_training"], 0);
  EXPECT_EQ(vit_ok("eval photos --json").json()["seen_in_training"], 54);
  EXPECT_EQ(vit_ok("eval --split train --json").json()["images"], 54);
  EXPECT_EQ(vit_ok("eval photos --precision int8 --json").json()["accuracy"], 1.0);
  put("new.jpg", tinted_png(1, 999));
  EXPECT_THAT(vit_ok("predict new.jpg").out, testing::StartsWith("new.jpg\tgreen\t"));
  EXPECT_EQ(vit_ok("info --json").json()["model"]["embed_dim"], 32);
}

TEST_F(Commands, TheFileAloneIsEnoughToPredict) {
  train("photos --out run");
  fs::rename("run/final.pt", "moved.pt");
  fs::rename("photos/red/1.png", "one.png");
  for (const auto* folder : {"run", "runs", "photos"}) fs::remove_all(folder);
  EXPECT_EQ(vit_ok("predict one.png --ckpt moved.pt --json").json()["label"], "red");
}

TEST_F(Commands, PredictKeepsOrderAndGoesOnPastBadFiles) {
  train();
  put("bad.png", tinted_png(0, 1).substr(0, 200));
  put("paths", "photos/red/1.png\r\nbad.png\nmissing.png\nphotos/blue\n");
  const Outcome outcome = vit("predict - --json --top-k 2 < paths");
  EXPECT_EQ(outcome.status, 3);
  const auto rows = lines(outcome.out);
  ASSERT_EQ(rows.size(), 23);
  EXPECT_EQ(json::parse(rows[0])["top"].size(), 2);
  EXPECT_EQ(json::parse(rows[1]), json({{"path", "bad.png"}, {"error", "the file is cut off"}}));
  EXPECT_EQ(json::parse(rows[3])["path"], "photos/blue/0.png");
  const json unsure = vit_ok("predict photos/red/1.png --json --min-confidence 1").json();
  EXPECT_TRUE(unsure["label"].is_null());
  EXPECT_EQ(unsure["top"][0]["label"], "red");
}

TEST_F(Commands, NamesStayTextEverywhere) {
  fs::rename("photos/red", "photos/=<b>\"x\",\xff");
  fs::rename("photos/blue/1.png", "photos/blue/a\tb\n\xfe.png");
  train();
  EXPECT_THAT(read_file("runs/latest/report.html"), testing::AllOf(HasSubstr("&lt;b&gt;"), Not(HasSubstr("<b>"))));
  EXPECT_THAT(vit_ok("predict photos --csv").out, HasSubstr(",\"'=<b>\"\"x\"\",\\xff\","));
  for (const std::string& row : lines(vit_ok("predict photos --json").out)) EXPECT_TRUE(json::accept(row)) << row;
  EXPECT_EQ(lines(vit_ok("predict photos").out).size(), 60);
  EXPECT_EQ(vit_ok("eval --split train --json").json()["images"], 54);
}

TEST_F(Commands, AClosedPipeEndsPredictQuietly) {
  train("photos --out run");
  const Outcome outcome = vit("predict - --ckpt run < <(yes photos/red/1.png) > >(head -1 >/dev/null)");
  EXPECT_EQ(outcome.status, -SIGPIPE);
  EXPECT_EQ(outcome.err, "");
}

TEST_F(Commands, EmbedWritesARowForEachPath) {
  train();
  put("photos/red/broken.png", "");
  EXPECT_EQ(vit("embed photos/red --out f.npy").status, 3);
  EXPECT_EQ(lines(read_file("f.paths.txt")).size(), 20);
  EXPECT_THAT(read_file("f.npy"), HasSubstr("'shape': (20, 32)"));
  EXPECT_EQ(fs::file_size("f.npy"), 128 + 20 * 32 * 4);
}

TEST_F(Commands, UnreadableImagesAreNamedSkippedAndCounted) {
  put("photos/red/empty.jpg", "");
  const Outcome outcome = vit_ok("train photos --config tiny.yaml --json");
  EXPECT_EQ(outcome.json()["skipped"], 1);
  EXPECT_THAT(outcome.err, HasSubstr("empty.jpg: the file is empty"));
  EXPECT_EQ(vit_ok("eval photos --json").json()["skipped"], 1);
  for (int i = 0; i < 9; ++i) put(fmt::format("photos/red/bad{}.jpg", i), "not a picture");
  EXPECT_THAT(vit("train photos --config tiny.yaml").err, HasSubstr("10 of 70 images cannot be read"));
}

TEST_F(Commands, FiveImagesTrainAtBatch32) {
  for (int i = 0; i < 5; ++i)
    put(fmt::format("few/{}/{}.png", i == 0 ? "one" : "four", i), tinted_png(i == 0 ? 0 : 1, i));
  const Outcome outcome = vit_ok("train few --config tiny.yaml --batch-size 32 --json");
  EXPECT_EQ(outcome.json()["steps"], 6);
  EXPECT_THAT(outcome.err, HasSubstr("one image, which stays in training"));
}

TEST_F(Commands, GivenSplitsAreUsedAsGiven) {
  put_class_folders("set/train", 10);
  put_class_folders("set/val", 2, 50);
  put_class_folders("set/test", 3, 60);
  fs::remove_all("set/val/blue");
  EXPECT_EQ(train("set")["eval_images"], 4);
  EXPECT_EQ(vit_ok("eval set --json").json()["images"], 9);
  EXPECT_EQ(vit_ok("eval set --split val --json").json()["confusion"], json({{0, 0, 0}, {0, 2, 0}, {0, 0, 2}}));
  EXPECT_EQ(train("photos --eval-data set/test --max-steps 3")["eval_images"], 9);
}

TEST_F(Commands, TheCacheBoundChangesNoResult) {
  train("photos --out cached --set augment.crop_scale=0.5");
  train("photos --out streamed --set augment.crop_scale=0.5 --set data.cache_mb=0");
  EXPECT_EQ(read_file("cached/metrics.csv"), read_file("streamed/metrics.csv"));
}

TEST_F(Commands, EarlyStoppingKeepsTheBestWeights) {
  // With random labels the held-out score soon stops rising. Each epoch has 7 steps, and ends in a checkpoint.
  for (int i = 0; i < 60; ++i) put(fmt::format("noise/{}/{}.png", i % 2, i), png_of(noise_image(16, 16, i)));
  const Outcome outcome = vit_ok(
      "train noise --config tiny.yaml --json --out run --epochs 1000 --set train.patience=2 --set train.save_steps=7");
  const int64_t steps = outcome.json()["steps"];
  ASSERT_LT(steps, 7000);
  EXPECT_THAT(outcome.err, HasSubstr(fmt::format("keeping epoch {}\n", steps / 7 - 2)));
  const StateDict best = weights_in(fmt::format("run/step-{:07}.pt", steps - 14));
  const StateDict last = weights_in(fmt::format("run/step-{:07}.pt", steps));
  for (const auto& [name, weight] : weights_in("run/final.pt")) {
    EXPECT_TRUE(weight.equal(best.at(name))) << name;
    EXPECT_FALSE(weight.equal(last.at(name))) << name;
  }
}

TEST_F(Commands, FrozenBlocksStayAsTheyWere) {
  train("photos --out first");
  train("photos --out second --pretrained first --set train.freeze_blocks=1 --set model.image_size=16");
  const StateDict before = weights_in("first/final.pt");
  for (const auto& [name, weight] : weights_in("second/final.pt")) {
    const bool trained = name.starts_with("blocks.1.") || name.starts_with("norm.") || name.starts_with("head.");
    EXPECT_EQ(weight.equal(before.at(name)), !trained) << name;
  }
}

TEST_F(Commands, AReadOnlyOutputFolderIsFoundBeforeTraining) {
  make_folder("locked");
  fs::permissions("locked", fs::perms::owner_read | fs::perms::owner_exec);
  // Root may write anywhere, unless it gives that right up.
  const std::string launcher = geteuid() == 0 ? "setpriv --bounding-set=-dac_override --inh-caps=-dac_override" : "";
  for (const auto* out : {"locked", "locked/run"}) {
    const Outcome outcome = Process(fmt::format("train photos --config tiny.yaml --out {}", out), "", launcher).wait();
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(lines(outcome.err), ElementsAre(testing::AllOf(HasSubstr(out), HasSubstr("Permission denied"))));
  }
}

TEST_F(Commands, RunningFromInsideTheDataWritesNothingThere) {
  EXPECT_EQ(vit("train . --config ../tiny.yaml", "cd photos;").status, 2);
  vit_ok("train . --config ../tiny.yaml --out ../run", "cd photos;");
  EXPECT_EQ(std::distance(fs::directory_iterator("photos"), {}), 3);
}

TEST_F(Commands, TheScratchRecipeFollowsTheSizeOfTheSet) {
  std::string list;
  for (int i = 0; i < 5000; ++i) list += "photos/red/1.png,red\nphotos/blue/1.png,blue\n";
  put("many.txt", list);
  vit_ok("train many.txt --config scratch.yaml --set data.eval_fraction=0 --max-steps 1 --out run");
  EXPECT_THAT(read_file("run/config.yaml"), testing::AllOf(HasSubstr("batch_size: 64"), HasSubstr("fade_epochs: 2")));
}

TEST_F(Commands, TrainingWarnsOfAnEmptyClassAndOfAFileInTwo) {
  const auto warnings = testing::AnyOf(HasSubstr("no images"), HasSubstr("another class"));
  make_folder("photos/.thumbnails");
  EXPECT_THAT(vit_ok("train photos --config tiny.yaml --max-steps 1").err, Not(warnings));
  make_folder("photos/pink");
  fs::copy("photos/red/1.png", "photos/blue/red.png");
  EXPECT_THAT(vit_ok("train photos --config tiny.yaml --max-steps 1").err,
              testing::AllOf(HasSubstr("with no images: pink\n"), HasSubstr("in another class too")));
}

TEST_F(Commands, BadInputGetsOneLineAndTheRightStatus) {
  train("photos --out done");
  make_folder("empty");
  put("cases.txt", "photos/red/1.png,Red\nphotos/red/2.png,red\n");
  put("latin.txt", "photos/red/1.png,coch\xe9\n");
  std::string bytes = read_file("done/final.pt");
  put("cut.pt", bytes.substr(0, bytes.size() / 2));
  bytes.at(bytes.find(load_checkpoint("done/final.pt").weights.at("pos_embed").bytes())) ^= 1;
  put("flipped.pt", bytes);
  put("other/lion/1.png", tinted_png(0, 1));
  put("other/red/1.png", tinted_png(0, 2));
  const std::vector<std::tuple<std::string, int, std::string>> cases{
      {"train nowhere --config tiny.yaml", 1, "nowhere: no such file"},
      {"train empty --config tiny.yaml", 1, "no images"},
      {"train photos/red --config tiny.yaml", 1, "only one class"},
      {"train photos --config tiny.yaml --batch-size big", 2, ", or auto"},
      {"train photos --config tiny.yaml --set train.epoch=1", 2, "`train.epochs`"},
      {"train photos --config tiny.yaml --set model.image_size=18", 2, "does not divide"},
      {"train photos --config nothing.yaml", 2, "scratch.yaml"},
      {"train --config tiny.yaml", 2, "no training data"},
      {"train photos --config tiny.yaml --device cuda:99", 2, "CUDA"},
      {"train photos --config tiny.yaml --out done", 2, "another run"},
      {"train photos --config tiny.yaml --out photos/run", 2, "inside the data"},
      {"train photos --config tiny.yaml --out tiny.yaml/run", 1, "cannot create"},
      {"train photos --config tiny.yaml --precision int8", 2, "not for training"},
      {"train --resume", 1, "no unfinished run"},
      {"predict photos --ckpt cut.pt", 1, "cut.pt: the file is damaged"},
      {"predict photos --ckpt flipped.pt", 1, "flipped.pt: the file is damaged"},
      {"predict photos --ckpt tiny.yaml", 1, "not a checkpoint"},
      {"predict photos --ckpt runs/gone", 1, "no such file"},
      {"predict photos --ckpt done > /dev/full", 1, "standard output"},
      {"eval other --ckpt done", 1, "unknown class lion"},
      {"predict done/final.pt photos", 2, "give it as --model"},
      {"eval done", 2, "give it as --model"},
      {"eval --ckpt done --report done/report.html", 2, "own report"},
      {"train cases.txt --config tiny.yaml", 2, "differ only in case"},
      {"train latin.txt --config tiny.yaml", 1, "latin.txt:1: the label"},
      {"predcit x", 2, "the nearest is `predict`"},
      {"predict", 2, "INPUT"}};
  for (const auto& [arguments, status, words] : cases) {
    const Outcome outcome = vit(arguments);
    EXPECT_EQ(outcome.status, status) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(words)) << arguments;
    EXPECT_EQ(lines(outcome.err).size(), 1) << outcome.err;
  }
  EXPECT_EQ(std::distance(fs::directory_iterator("runs"), {}), 2) << "a refused run leaves no folder";
  EXPECT_EQ(std::distance(fs::recursive_directory_iterator("photos"), {}), 63) << "nothing is written into the data";
}

}  // namespace
}  // namespace vit::test
