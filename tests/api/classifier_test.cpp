#include "vit/classifier.h"

#include <fstream>
#include <thread>

#include "base/text.h"
#include "image/decode.h"
#include "support/support.h"
#include "vit/train.h"

namespace vit::test {
namespace {

class Library : public InTempFolder {
 protected:
  void SetUp() override {
    InTempFolder::SetUp();
    put_class_folders("photos", 20);
    put("tiny.yaml", kTinyConfig);
    set_quiet(true);
  }

  static TrainOptions options() { return {.config = {"tiny.yaml", {"data.path=photos"}}, .out = "run"}; }
};

TEST_F(Library, TrainsWithProgressAndStopsOnRequest) {
  TrainOptions asked = options();
  int64_t steps = 0;
  asked.on_progress = [&](const Progress& progress) { steps = progress.stage == "Training" ? progress.done : 0; };
  asked.should_stop = [&] { return steps == 10; };
  EXPECT_THAT(message_of<Stopped>([&] { train(asked); }), HasSubstr("stopped at step 10"));
  asked.should_stop = {};
  asked.resume = true;
  EXPECT_EQ(train(asked).accuracy, 1);
  EXPECT_EQ(steps, 42);
}

/// Each step is made to last 40 ms at least, so the limit bounds their number however fast the machine is.
TEST_F(Library, ATimeLimitIsKeptAndTheScheduleStillEnds) {
  TrainOptions asked = options();
  asked.config.overrides.insert(asked.config.overrides.end(),
                                {"train.epochs=auto", "train.time_limit=3s", "train.schedule=linear"});
  asked.on_progress = [](const Progress& progress) {
    if (progress.stage == "Training") std::this_thread::sleep_for(std::chrono::milliseconds(40));
  };
  const int64_t steps = train(asked).steps;
  EXPECT_LE(steps, 3000 / 40);
  ASSERT_GT(steps, 10);
  const auto last_row = split(split(trim(read_file("run/metrics.csv")), '\n').back(), ',');
  EXPECT_EQ(parse_integer(last_row[0]), steps);
  EXPECT_LT(parse_number(last_row[2]).value_or(1), 3e-3 * 2.5 / static_cast<double>(steps));
}

TEST_F(Library, FilesBytesAndPixelsGiveTheSameAnswer) {
  const Classifier classifier(train(options()).checkpoint);
  const std::string bytes = read_file("photos/green/3.png");
  const Image image = decode_image(bytes);
  const Image wider = noise_image(image.width + 5, image.height, 1);
  paste(image, {0, 0, image.width, image.height}, wider, 0, 0);
  const Prediction expected = classifier.predict("photos/green/3.png", 2);
  EXPECT_EQ(expected.top[0].label, "green");
  for (const Picture& picture :
       std::vector<Picture>{Encoded{bytes.data(), bytes.size()}, Pixels{image.pixels.get(), image.width, image.height},
                            Pixels{wider.pixels.get(), image.width, image.height, 3 * wider.width}}) {
    EXPECT_EQ(classifier.predict(picture, 2).top[1].probability, expected.top[1].probability);
  }
}

TEST_F(Library, ABadPictureThrowsAloneAndIsMarkedInABatch) {
  const Classifier classifier(train(options()).checkpoint);
  EXPECT_THAT(message_of([&] { classifier.predict("gone.png"); }), HasSubstr("gone.png: No such file"));
  const uint8_t byte = 0;
  const auto answers = classifier.predict_batch({Encoded{}, "photos/red/1.png", Pixels{}, Pixels{&byte, 4, 4, 5}});
  EXPECT_EQ(answers[0].error, "the file is empty");
  EXPECT_EQ(answers[1].top[0].label, "red");
  EXPECT_THAT(answers[2].error, HasSubstr("no pixels"));
  EXPECT_THAT(answers[3].error, HasSubstr("5 bytes apart"));
  EXPECT_TRUE(classifier.predict_batch({}).empty());
}

TEST_F(Library, AClassifierOutlivesItsFile) {
  for (const bool in_place : {false, true}) {
    fs::copy(source_file("tests/golden/format-1-default/run/final.pt"), "model.pt");
    const Classifier classifier("model.pt");
    const auto answers = [&] {
      return std::pair(classifier.predict("photos/red/1.png").top[0].probability,
                       classifier.explain("photos/red/1.png", 0).heat);
    };
    const auto before = answers();
    if (in_place) std::ofstream("model.pt") << "something else";
    fs::remove("model.pt");
    EXPECT_EQ(answers(), before);
    EXPECT_THAT(message_of([&] { classifier.export_to("model.onnx", ExportFormat::onnx); }),
                HasSubstr(in_place ? "was overwritten" : "nothing was thrown"));
  }
}

TEST_F(Library, EachClassifierKeepsItsOwnThreadsAndLog) {
  const std::string file = train(options()).checkpoint;
  set_quiet(false);
  std::vector<std::string> lines;
  const Classifier first({.model = file, .runtime = {.threads = 3}, .on_log = [&](LogLevel, const std::string& line) {
                            lines.push_back(line);
                          }});
  const Classifier second({.model = file, .runtime = {.threads = 1}});
  describe_machine({});
  EXPECT_EQ(first.ample_batch_size(), 3 * second.ample_batch_size());
  second.evaluate({});
  first.evaluate({});
  EXPECT_THAT(lines, ElementsAre(HasSubstr("Scoring the 6 images")));
}

TEST_F(Library, SeveralThreadsShareOneClassifier) {
  const std::string file = train(options()).checkpoint;
  for (const auto* precision : {"auto", "int8"}) {
    const LoadOptions load{.model = file, .runtime = {.precision = precision}};
    const Classifier shared(load);
    const auto paths = shared.find_images("photos");
    const auto confidences = [&](const Classifier& classifier) {
      std::vector<double> result;
      for (const std::string& path : paths) result.push_back(classifier.predict(path).top[0].probability);
      result.push_back(classifier.explain(paths[0], 0).heat[3]);
      return result;
    };
    std::vector<std::vector<double>> answers(4);
    {
      std::vector<std::jthread> threads;
      for (auto& answer : answers) threads.emplace_back([&] { answer = confidences(shared); });
    }
    EXPECT_THAT(answers, testing::Each(confidences(Classifier(load))));
  }
}

}  // namespace
}  // namespace vit::test
