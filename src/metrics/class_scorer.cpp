#include "metrics/class_scorer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace vit {
namespace {

constexpr size_t kMistakesKept = 24;

double ratio(int64_t part, int64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

void set_wilson_interval(Evaluation& result) {
  constexpr double kZ = 1.959964;
  const auto n = static_cast<double>(result.images);
  const double p = result.accuracy;
  const double centre = p + kZ * kZ / (2 * n);
  const double spread = kZ * std::sqrt(p * (1 - p) / n + kZ * kZ / (4 * n * n));
  result.accuracy_low = std::clamp((centre - spread) / (1 + kZ * kZ / n), 0.0, p);
  result.accuracy_high = std::clamp((centre + spread) / (1 + kZ * kZ / n), p, 1.0);
}

}  // namespace

std::vector<double> log_probabilities(std::span<const float> logits, double temperature) {
  const double largest = std::ranges::max(logits);
  std::vector<double> logs;
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logs.emplace_back((logit - largest) / temperature));
  const double log_sum = std::log(sum);
  for (double& each : logs) each -= log_sum;
  return logs;
}

ClassScorer::ClassScorer(std::vector<std::string> classes, double temperature)
    : classes_(std::move(classes)), temperature_(temperature) {
  totals_.evaluation.confusion.assign(classes_.size(), std::vector<int64_t>(classes_.size()));
}

void ClassScorer::add(std::span<const float> logits, const Sample& sample, bool seen_in_training) {
  const std::vector<double> logs = log_probabilities(logits, temperature_);
  const int64_t truth = class_of(sample);
  const int64_t predicted = std::ranges::max_element(logits) - logits.begin();
  const bool correct = predicted == truth;
  Evaluation& evaluation = totals_.evaluation;
  evaluation.loss -= logs[truth];
  ++evaluation.images;
  ++evaluation.confusion[truth][predicted];
  evaluation.seen_in_training += seen_in_training ? 1 : 0;
  unseen_correct_ += !seen_in_training && correct ? 1 : 0;

  const double confidence = std::isfinite(logs[predicted]) ? std::exp(logs[predicted]) : 0;
  const auto count_in = [&](Tally& tally) {
    tally = {tally.images + 1, tally.correct + (correct ? 1 : 0), tally.confidence + confidence};
  };
  auto& bands = totals_.reliability;
  count_in(bands.at(std::min(bands.size() - 1, static_cast<size_t>(confidence * static_cast<double>(bands.size())))));
  for (size_t i = 0; i < kThresholds.size() && confidence >= kThresholds.at(i); ++i) count_in(kept_.at(i));
  if (correct) return;
  std::vector<Mistake>& mistakes = totals_.mistakes;
  mistakes.insert(std::ranges::upper_bound(mistakes, confidence, std::greater(), &Mistake::confidence),
                  {sample.source, classes_[truth], classes_[predicted], confidence});
  if (mistakes.size() > kMistakesKept) mistakes.pop_back();
}

Scores ClassScorer::result() const {
  Scores scores = totals_;
  Evaluation& result = scores.evaluation;
  int64_t correct = 0;
  int64_t present = 0;
  for (size_t c = 0; c < classes_.size(); ++c) {
    const auto& row = result.confusion[c];
    ClassScore score{classes_[c], std::accumulate(row.begin(), row.end(), int64_t{0})};
    int64_t predicted = 0;
    for (const auto& other : result.confusion) predicted += other[c];
    if (predicted > 0) score.precision = ratio(row[c], predicted);
    if (score.images > 0) {
      score.recall = ratio(row[c], score.images);
      result.balanced_accuracy += *score.recall;
      ++present;
    }
    correct += row[c];
    result.per_class.push_back(score);
  }
  result.loss /= static_cast<double>(result.images);
  result.accuracy = ratio(correct, result.images);
  result.balanced_accuracy /= static_cast<double>(present);
  if (const int64_t unseen = result.images - result.seen_in_training; unseen > 0)
    result.unseen_accuracy = ratio(unseen_correct_, unseen);
  set_wilson_interval(result);
  result.baseline_accuracy = ratio(std::ranges::max(result.per_class, {}, &ClassScore::images).images, result.images);
  for (const Tally& band : scores.reliability) {
    result.calibration_error +=
        std::abs(band.confidence - static_cast<double>(band.correct)) / static_cast<double>(result.images);
  }
  for (size_t i = 0; i < kThresholds.size(); ++i) {
    Threshold& row = result.thresholds.emplace_back(Threshold{kThresholds.at(i), kept_.at(i).images});
    if (row.images > 0) row.accuracy = ratio(kept_.at(i).correct, row.images);
  }
  scores.figures = {{"loss", result.loss}, {"accuracy", result.accuracy}};
  scores.merit = {result.accuracy, -result.loss};
  return scores;
}

std::vector<Confusion> commonest_confusions(const Evaluation& evaluation) {
  std::vector<Confusion> confusions;
  for (size_t truth = 0; truth < evaluation.confusion.size(); ++truth) {
    for (size_t guess = 0; guess < evaluation.confusion.size(); ++guess) {
      const int64_t images = evaluation.confusion[truth][guess];
      if (truth != guess && images > 0) confusions.push_back({truth, guess, images});
    }
  }
  std::ranges::stable_sort(confusions, std::greater(), &Confusion::images);
  return confusions;
}

}  // namespace vit
