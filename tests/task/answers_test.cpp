// Scores, thresholds and intervals, on outputs whose truth is known.

#include <ATen/ATen.h>

#include "support/support.h"
#include "task/thresholds.h"
#include "train/familiarity_fit.h"
#include "train/objective.h"

namespace vit::test {
namespace {

/// One for each row of `targets`.
std::vector<Sample> samples_with(const Tensor& targets) {
  const Array rows = array_of(targets.to(at::kFloat));
  std::vector<Sample> samples;
  for (int64_t i = 0; i < rows.size(0); ++i) {
    const auto row = rows.row(i);
    samples.push_back({.target = {row.begin(), row.end()},
                       .stratum = static_cast<int64_t>(row[0]),
                       .hash = static_cast<uint64_t>(i + 1)});
  }
  return samples;
}

TEST(Tags, AreScoredByRankAndByThreshold) {
  const auto task = make_task(TaskKind::multilabel, {{"a", "b", "absent"}});
  const Array logits({4, 3}, {3, -1, -5, 2, 1, -5, -1, 1, -5, -2, -3, 1});
  const auto samples = samples_with(at::tensor({1, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0}).view({4, 3}));
  const Evaluation result = task->score(logits, samples).evaluation;
  const TagScores tags = result.tags.value_or(TagScores());
  EXPECT_DOUBLE_EQ(result.per_class[0].average_precision.value_or(0), (1 + 2.0 / 3) / 2);
  EXPECT_DOUBLE_EQ(result.per_class[1].average_precision.value_or(0), 0.5) << "its one image ties with another";
  EXPECT_DOUBLE_EQ(tags.mean_average_precision, 2.0 / 3);
  EXPECT_DOUBLE_EQ(tags.micro_f1, 0.5);
  EXPECT_DOUBLE_EQ(tags.macro_f1, (0.5 + 2.0 / 3) / 2);
  EXPECT_DOUBLE_EQ(tags.exact_match, 0.25);
  EXPECT_EQ(task->score(logits, samples, {.thresholds = {{"a", 0.2}}}).evaluation.per_class[0].recall, 1);
}

TEST(Tags, CalibrationUndoesASlopeAndShifts) {
  at::manual_seed(0);
  const Tensor truth = 2 * at::randn({20'000, 2}) - 2;
  const Tensor outputs = 3 * (truth - at::tensor({1.0F, -2.0F}));
  const Calibration found = make_objective(TaskKind::multilabel, 2)->calibrate(outputs, truth.sigmoid().bernoulli());
  EXPECT_NEAR(found.temperature, 3, 0.1);
  EXPECT_THAT(found.shifts, ElementsAre(testing::DoubleNear(1, 0.1), testing::DoubleNear(-2, 0.1)));
}

TEST(Numbers, IntervalsHoldNineInTenOfNewOnes) {
  at::manual_seed(0);
  const auto task = make_task(TaskKind::regression, {.names = {"weight"}, .centre = 500, .spread = 100});
  const Tensor targets = at::randn({4000, 1});
  const auto samples = samples_with(targets);
  Calibration calibration;
  task->finish_calibration(array_of(targets + 0.5 * at::randn_like(targets)), samples, calibration);
  EXPECT_NEAR(calibration.margin, 1.645 * 50, 3);
  const Array outputs = array_of(targets + 0.5 * at::randn_like(targets));
  const NumberScores scores = task->score(outputs, samples, calibration).evaluation.numbers.value_or(NumberScores());
  EXPECT_NEAR(scores.interval_coverage.value_or(0), 0.9, 0.02);
  EXPECT_NEAR(scores.mae, 0.798 * 50, 2);
  EXPECT_NEAR(scores.rmse, 50, 2);
  EXPECT_NEAR(scores.baseline_mae, 0.798 * 100, 3);
  EXPECT_NEAR(scores.r2.value_or(0), 0.75, 0.02);

  Calibration from_too_few;
  task->finish_calibration(outputs, std::span(samples).first(8), from_too_few);
  EXPECT_FALSE(task->answer(outputs.row(0), from_too_few, 1).interval);
}

TEST(Thresholds, GiveTheRecallThatWasAskedForOnNewImages) {
  at::manual_seed(0);
  const auto task = make_task(TaskKind::multiclass, {{"good", "defect"}});
  const Tensor is_defect = (at::rand({10'000, 1}) < 0.1).to(at::kFloat);
  const auto samples = samples_with(is_defect);
  const auto draw = [&] {
    return array_of(at::cat({at::zeros_like(is_defect), 2 * is_defect - 3 + at::randn_like(is_defect)}, 1));
  };
  Calibration calibration;
  const auto trades = set_thresholds(*task, {{"defect", 0.9}}, draw(), samples, calibration, {});
  ASSERT_EQ(trades.size(), 1);
  EXPECT_NEAR(trades[0].false_alarms, 0.236, 0.04);  // Beyond 2 - 1.28 standard deviations.
  const Evaluation result = task->score(draw(), samples, calibration).evaluation;
  EXPECT_NEAR(result.per_class[1].recall.value_or(0), 0.9, 0.03);
  EXPECT_EQ(result.rare_classes.front().label, "defect");
  EXPECT_NEAR(result.rare_classes.front().recall, 0.16, 0.04) << "at even odds";

  const std::array<float, 2> logits{0, -1};
  EXPECT_EQ(task->answer(logits, calibration, 1).top[0].label, "defect");
  EXPECT_EQ(task->answer(logits, calibration, 2).top[1].label, "good");
  EXPECT_EQ(task->answer(logits, {.thresholds = {{"good", 0.9}}}, 1).top[0].label, "defect");
}

TEST(Choices, CountRareClassesAsMuchAsCommonOnes) {
  const auto objective = make_objective(TaskKind::multiclass, 2);
  const auto skewed = samples_with((at::arange(300) < 30).unsqueeze(1));
  EXPECT_NEAR(objective->importance(skewed, skewed).slice(0, 0, 30).sum().item<double>(), 150, 1e-3);
  const auto even = samples_with((at::arange(300) < 120).unsqueeze(1));
  EXPECT_TRUE(objective->importance(even, even).eq(1).all().item<bool>());
}

TEST(Familiarity, TakesNewDrawsAndFlagsOtherDirectionsWithFewerImagesThanFeatures) {
  at::manual_seed(0);
  const Tensor axes = at::randn({10, 200});
  const auto draw = [&](const Tensor& along) {
    return 1 + at::mm(at::randn({150, 10}), along) + 0.5 * at::randn({150, 200});
  };
  const Familiarity fitted = fit_familiarity(draw(axes), samples_with(at::zeros({150, 1}))).value_or(Familiarity());
  const auto flagged = [&](const Tensor& features) {
    const Tensor whitened =
        at::linear(features / features.norm(2, 1, true), tensor_of(fitted.whitening), tensor_of(fitted.offset));
    return whitened.norm(2, 1).gt(1).sum().item<int64_t>();
  };
  EXPECT_LE(flagged(draw(axes)), 4);
  EXPECT_GE(flagged(draw(at::randn({10, 200}))), 147);
}

}  // namespace
}  // namespace vit::test
