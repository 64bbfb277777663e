#include "dataset/split.h"
#include "metrics/class_scorer.h"
#include "support/support.h"
#include "support/tensors.h"
#include "train/bursts.h"
#include "train/cross_validation.h"
#include "train/init.h"
#include "train/linear_fit.h"
#include "train/optimizer.h"
#include "train/sampler.h"

namespace vit::test {
namespace {

Sample of_class(int64_t index, uint64_t hash = 0) {
  return {.target = {static_cast<float>(index)}, .stratum = index, .hash = hash};
}

TEST(Scores, CountImagesAndLeaveOutAbsentClasses) {
  ClassScorer scorer({"a", "b", "absent"}, {});
  const std::array<float, 3> says_a{2, 0, -9};
  const std::array<float, 3> says_b{0, 2, -9};
  for (int i = 0; i < 8; ++i) scorer.add(says_a, of_class(0), i < 5);
  scorer.add(says_a, of_class(1), false);
  scorer.add(says_b, of_class(1), false);
  const Evaluation result = scorer.result().evaluation;
  EXPECT_DOUBLE_EQ(result.accuracy, 0.9);
  EXPECT_DOUBLE_EQ(result.balanced_accuracy, 0.75);
  EXPECT_EQ(result.unseen_accuracy, 0.8);
  EXPECT_NEAR(result.accuracy_low, 0.5958, 1e-4);
  EXPECT_NEAR(result.accuracy_high, 0.9821, 1e-4);
  EXPECT_EQ(result.per_class[0].precision, 8.0 / 9);
  EXPECT_FALSE(result.per_class[2].recall);
}

TEST(Scores, SayHowHonestTheConfidenceIs) {
  ClassScorer scorer({"a", "b"}, {});
  const auto add = [&](float odds, int64_t label, int count) {
    for (int i = 0; i < count; ++i) scorer.add(std::array{std::log(odds), 0.0F}, of_class(label), false);
  };
  add(3, 0, 3);  // 75% sure, and right that often.
  add(3, 1, 1);
  add(24, 0, 3);  // 96% sure, and right half of the time.
  add(24, 1, 3);
  const Scores scores = scorer.result();
  EXPECT_NEAR(scores.evaluation.calibration_error, 0.6 * 0.46, 1e-6);
  EXPECT_DOUBLE_EQ(scores.evaluation.baseline_accuracy, 0.6);
  const Threshold& from_80 = scores.evaluation.thresholds[3];
  EXPECT_EQ(std::tuple(from_80.min_confidence, from_80.images, from_80.accuracy), std::tuple(0.8, 6, 0.5));
  EXPECT_FALSE(scores.evaluation.thresholds.back().accuracy);
  ASSERT_EQ(scores.mistakes.size(), 4);
  EXPECT_NEAR(scores.mistakes[0].confidence, 0.96, 1e-6);
  EXPECT_NEAR(scores.mistakes[3].confidence, 0.75, 1e-6);
}

TEST(Schedule, WarmsUpAndThenDecays) {
  const TrainSettings cosine{.schedule = ScheduleKind::cosine, .warmup = 0.2};
  EXPECT_DOUBLE_EQ(scheduled_rate(cosine, 0, 100), 0.05);
  EXPECT_DOUBLE_EQ(scheduled_rate(cosine, 20, 100), 1);
  EXPECT_DOUBLE_EQ(scheduled_rate(cosine, 60, 100), 0.5);
  EXPECT_DOUBLE_EQ(scheduled_rate({.schedule = ScheduleKind::linear}, 75, 100), 0.25);
  EXPECT_DOUBLE_EQ(scheduled_rate({}, 99, 100), 1);
  const TrainSettings cautious{.schedule = ScheduleKind::linear, .warmup = 0.2, .min_warmup_steps = 20};
  EXPECT_DOUBLE_EQ(scheduled_rate(cautious, 3, 10), 0.2);
  EXPECT_DOUBLE_EQ(scheduled_rate(cautious, 9, 10), 0.125);
}

/// How each weight moves in one step on a random gradient.
StateDict first_update(const TrainSettings& settings) {
  const Architecture architecture({.image_size = 8, .patch_size = 4, .embed_dim = 16, .depth = 2, .num_heads = 2}, {},
                                  3);
  const Arrays before = initial_weights(architecture, 0);
  Model model(architecture, before);
  model.train_from_layer(0);
  Optimizer optimizer(model, settings, {}, {});
  at::manual_seed(0);
  for (const ParameterId id : model.trained_parameters()) model.tensor(id).mutable_grad().normal_();
  optimizer.step(0, 0.01);
  StateDict update = model.state_dict();
  for (auto& [name, weight] : update) weight = weight - tensor_of(before.at(name));
  return update;
}

TEST(Optimizers, LayerDecayScalesEachLayersRate) {
  const StateDict update = first_update({.layer_decay = 0.5});
  for (const auto& [name, rate] : {std::pair{"head.weight", 0.01},
                                   {"blocks.1.mlp.fc1.weight", 0.005},
                                   {"blocks.0.norm1.bias", 0.0025},
                                   {"pos_embed", 0.00125}}) {
    EXPECT_NEAR(update.at(name).abs().mean().item<double>(), rate, rate * 1e-3) << name;
  }
}

TEST(Optimizers, MuonsUpdateIsNearlyOrthogonal) {
  const StateDict update = first_update({.optimizer = OptimizerKind::muon});
  const Tensor singular = at::linalg_svdvals(update.at("blocks.0.mlp.fc1.weight")) / (0.01 * 0.2 * 8);
  EXPECT_GT(singular.min().item<double>(), 0.65);
  EXPECT_LT(singular.max().item<double>(), 1.25);
  EXPECT_NEAR(update.at("head.weight").abs().mean().item<double>(), 0.01, 1e-5);
}

TEST(EpochOrder, BalancingDrawsEveryClassEqually) {
  std::vector<Sample> samples(90);
  for (size_t i = 0; i < samples.size(); ++i) samples[i].stratum = i < 80 ? 0 : 1 + static_cast<int64_t>(i % 2);
  std::vector<int> counts(3);
  for (const int64_t i : epoch_order(samples, {.balance_classes = true}, 3)) ++counts[samples[i].stratum];
  EXPECT_THAT(counts, ElementsAre(30, 30, 30));
  EXPECT_NE(epoch_order(samples, {}, 0), epoch_order(samples, {}, 1));
}

TEST(Bursts, AreFoundAndHeldOutWhole) {
  at::manual_seed(0);
  const Tensor features = at::randn({20, 64}).repeat({5, 1}) + 0.2 * at::randn({100, 64});  // Rows 20 apart are alike.
  std::vector<Sample> samples;
  for (int64_t i = 0; i < 100; ++i) samples.push_back(of_class(i % 2, i + 1));
  mark_bursts(features, samples, {});
  const auto folds = assign_folds(samples, 4, 1);
  for (size_t i = 20; i < 100; ++i) EXPECT_EQ(folds[i], folds[i - 20]) << i;
  EXPECT_EQ(std::set(folds.begin(), folds.end()).size(), 4);
  for (Sample& sample : samples) sample.burst = 0;
  mark_bursts(at::randn({100, 64}), samples, {});
  for (const Sample& sample : samples) EXPECT_EQ(sample.burst, sample.hash);
}

TEST(HeadFit, RecoversAKnownModelWithHonestProbabilities) {
  at::manual_seed(0);
  const Tensor truth = at::randn({4, 12});
  const Tensor unit = at::randn({6000, 12});
  const Tensor probabilities = at::mm(unit, truth.t()).softmax(1);
  const Tensor labels = probabilities.multinomial(1).flatten();
  const Tensor features = unit * at::logspace(-1, 1, 12) + 5;
  std::vector<Sample> samples;
  for (int64_t i = 0; i < 6000; ++i) samples.push_back(of_class(labels[i].item<int64_t>(), i));
  const auto objective = make_objective(TaskKind::multiclass, 4);
  const HeadChoice choice = choose_linear_head(*objective, features, samples, {}, [] {}).first;
  const LinearHead head = fit_linear_head(*objective, {*objective, features, samples}, false, choice.penalty);
  const Tensor fitted = (head.outputs(features) / choice.temperature).softmax(1);
  EXPECT_LT((fitted - probabilities).abs().mean().item<double>(), 0.02);
  EXPECT_NEAR(choice.score.value_or(0), probabilities.amax(1).mean().item<double>(), 0.02);
  EXPECT_NEAR(objective->calibrate(3 * at::mm(unit, truth.t()), labels).temperature, 3, 0.15);
}

}  // namespace
}  // namespace vit::test
