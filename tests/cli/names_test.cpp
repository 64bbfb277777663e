// Guessing from the classes' names, with a tiny SigLIP that knows three colours.

#include <fmt/ranges.h>

#include <ranges>

#include "base/text.h"
#include "label/guesses.h"
#include "predict/tokenizer.h"
#include "support/support.h"
#include "vit/classifier.h"
#include "vit/labelling.h"

namespace vit::test {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

class Names : public InTempFolder {
 protected:
  void SetUp() override {
    InTempFolder::SetUp();
    if (!VIT_SENTENCEPIECE) GTEST_SKIP() << "this build has no SentencePiece";
    fs::create_directory_symlink(source_file("tests/golden/siglip/model"), "siglip");
    fs::create_directory_symlink(source_file("tests/golden/families/hf_dinov2_registers"), "backbone");
    fs::copy(source_file("tests/golden/families/photo.png"), "photo.png");
    for (int i = 0; i < 60; ++i) put(fmt::format("pile/{}.png", i), tinted_png(i % 3, i));
  }

  static nlohmann::json expected() {
    return nlohmann::json::parse(read_file(source_file("tests/golden/siglip/expected.json")));
  }

  static LoadOptions loading(const std::string& model, const std::vector<std::string>& classes = {}) {
    return {.model = model, .runtime = {"cpu", "fp32"}, .classes = classes};
  }

  static std::vector<double> probabilities(const LoadOptions& options) {
    const Classifier classifier(options);
    std::vector<double> all(classifier.classes().size());
    for (const ClassProbability& each : classifier.predict("photo.png", 99).top) all[each.index] = each.probability;
    return all;
  }

  static constexpr auto kColours = " --classes red,green,blue --set data.guesser=siglip ";
};

TEST_F(Names, GiveTransformersTokensAndScores) {
  const std::vector<std::string> names = expected()["names"];
  const Tokenizer tokenizer("siglip");
  for (size_t i = 0; i < names.size(); ++i)
    EXPECT_EQ(tokenizer.tokens_of(fmt::format("This is a photo of {}.", names[i]), 40),
              expected()["tokens"][i].get<std::vector<int>>());

  std::vector<double> softmax;
  std::vector<double> sigmoids;
  for (const double logit : expected()["logits"].get<std::vector<double>>()) {
    softmax.push_back(std::exp(logit));
    sigmoids.push_back(1 / (1 + std::exp(-logit)));
  }
  const double sum = std::ranges::fold_left(softmax, 0.0, std::plus());
  for (double& each : softmax) each /= sum;
  LoadOptions options = loading("siglip", names);
  EXPECT_THAT(probabilities(options), Pointwise(DoubleNear(2e-3), softmax));
  options.config.overrides = {"data.task=multilabel"};
  EXPECT_THAT(probabilities(options), Pointwise(DoubleNear(2e-3), sigmoids));
}

TEST_F(Names, TheImageTowerIsAModelLikeAnyOther) {
  EXPECT_THAT(Classifier(loading("siglip")).embed_batch({"photo.png"})[0].features,
              Pointwise(testing::FloatNear(5e-3), expected()["features"].get<std::vector<float>>()));
  EXPECT_THAT(probabilities(loading(source_file("tests/golden/siglip/classifier"))),
              Pointwise(DoubleNear(2e-3), expected()["classifier"].get<std::vector<double>>()));
  put_class_folders("photos", 20);
  EXPECT_EQ(vit_ok("train photos --pretrained siglip --epochs 2 --json").json()["accuracy"], 1);
  EXPECT_THAT(vit_ok("predict pile/1.png --explain heat").out, HasSubstr("green"));
  EXPECT_THAT(vit("export --format hf --out hf").err, HasSubstr("model.pool"));
}

TEST_F(Names, SortAndTravelInAnExport) {
  vit_ok(std::string("sort pile --out sorted") + kColours);
  for (int i = 0; i < 60; ++i)
    EXPECT_TRUE(fs::exists(fmt::format("sorted/{}/{}.png", std::array{"red", "green", "blue"}.at(i % 3), i))) << i;
  vit_ok(std::string("export --format compact --precision fp32 --out colours.vit") + kColours);
  EXPECT_THAT(probabilities(loading("colours.vit")),
              Pointwise(DoubleNear(1e-5), probabilities(loading("siglip", {"red", "green", "blue"}))));
}

TEST_F(Names, OnlyCloseCallsAreAskedAgainAfterInt8) {
  LoadOptions options{.model = "siglip", .runtime = {"cpu"}, .classes = {"red", "green", "blue"}};
  const auto confidence = [&](const std::string& picture, bool int8_first) {
    options.int8_first = int8_first;
    return Classifier(options).predict(picture).top[0].probability;
  };
  EXPECT_NE(confidence("pile/0.png", true), confidence("pile/0.png", false));
  options.classes = expected()["names"];
  options.classes.pop_back();  // The other three are within 0.4 of each other.
  EXPECT_EQ(confidence("photo.png", true), confidence("photo.png", false));
}

TEST_F(Names, TrainAModelThatClaimsNoAccuracy) {
  put("pile/broken.png", "no picture");
  const std::string command = std::string("train pile --pretrained backbone --out run --resume --json") + kColours;
  const auto result = vit_ok(command).json();
  EXPECT_TRUE(result["accuracy"].is_null() && result["cross_validated_accuracy"].is_null());
  EXPECT_EQ(result["labels_are_guesses"], true);
  EXPECT_THAT(read_file("run/report.html"), HasSubstr("guesses"));
  EXPECT_THAT(vit("eval").err, HasSubstr("its labels are guesses"));
  EXPECT_EQ(vit_ok(command).json()["train_images"], result["train_images"]);
  put_class_folders("unseen", 10, 100);
  EXPECT_GE(vit_ok("eval unseen --json").json()["accuracy"], 0.9);
}

TEST_F(Names, SuggestButStayOutOfTheList) {
  Labelling labelling({.config = {.overrides = {"data.path=pile", "model.pretrained=backbone", "data.guesser=siglip"}},
                       .classes = {"red", "green", "blue"},
                       .guess = true});
  labelling.rename("red", "crimson");
  while (labelling.look_further()) continue;
  EXPECT_EQ(labelling.next(99).size(), 60);
  int right = 0;
  for (const Card& card : labelling.cards(labelling.next(99)))
    right +=
        card.suggested == Tags{std::array{"crimson", "green", "blue"}.at(std::stoi(fs::path(card.path).stem()) % 3)}
            ? 1
            : 0;
  EXPECT_GE(right, 54);
  labelling.answer({{0, "green"}});
  EXPECT_EQ(split(trim(read_file("labels.csv")), '\n').size(), 2);
}

TEST_F(Names, ThatCannotWorkAreRefused) {
  for (const auto& [arguments, message] :
       {std::pair{"predict photo.png --classes red", "at least two"},
        {"predict photo.png --classes red,Red", "twice"},
        {"predict photo.png --classes red,,blue", "empty name"},
        {"predict photo.png --classes red,blue --model backbone", "cannot guess from names"},
        {"predict photo.png --model siglip", "Give it --classes"},
        {"predict photo.png --model siglip --classes red,0123456789012345678901234567890123456789", "too long"},
        {"label pile --guess", "--classes"},
        {"train pile --classes red,blue --task regression", "--task"}}) {
    const Outcome outcome = vit(arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  fs::create_directory("reds");
  for (int i = 0; i < 30; i += 3) fs::copy(fmt::format("pile/{}.png", i), "reds");
  EXPECT_THAT(vit(std::string("train reds --pretrained backbone") + kColours).err,
              HasSubstr("no photo looks like green, blue"));
  EXPECT_FALSE(fs::exists("runs"));
}

TEST(Guesses, KeepEachClassesSurerHalfAndGiveWayToAnswers) {
  const std::vector<Guess> kept = confident_among({{0, {{"a"}}, 0.9},
                                                   {1, {{"a"}}, 0.6},
                                                   {2, {{"a"}}, 0.99},
                                                   {3, {{"a"}}, 0.95},
                                                   {4, {{"b"}}, 0.5},
                                                   {5, {{"b"}}, 0.6}});
  EXPECT_THAT(std::vector(std::from_range, kept | std::views::transform(&Guess::photo)), ElementsAre(2, 3, 0, 5));
  const LabelRow answer{{"a"}};
  EXPECT_THAT(std::vector(std::from_range, standing_guesses(kept, {{5, &answer}}) | std::views::keys), ElementsAre(2));
}

}  // namespace
}  // namespace vit::test
