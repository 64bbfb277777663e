#include "metrics/class_scorer.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

namespace vit {
namespace {

constexpr size_t kMostRareClasses = 12;
/// A whole matrix of more classes would take more memory than the model.
constexpr size_t kLargestMatrix = 1000;

/// The design effect: how many images of a burst are worth one independent image, since they fail together.
double images_per_witness(const std::map<uint64_t, Tally>& bursts) {
  double images = 0;
  double correct = 0;
  double squared_sizes = 0;
  for (const auto& [key, burst] : bursts) {
    images += static_cast<double>(burst.images);
    correct += static_cast<double>(burst.correct);
    squared_sizes += static_cast<double>(burst.images * burst.images);
  }
  if (bursts.empty()) return 1;
  if (correct == 0 || correct == images) return squared_sizes / images;  // Nothing shows that they fail apart.
  double variance = 0;
  for (const auto& [key, burst] : bursts)
    variance += std::pow(static_cast<double>(burst.correct) - static_cast<double>(burst.images) * correct / images, 2);
  return std::max(1.0, variance / (correct * (1 - correct / images)));
}

void set_intervals(Evaluation& result, double design_effect) {
  std::tie(result.accuracy_low, result.accuracy_high) =
      wilson_interval(result.accuracy, static_cast<double>(result.images) / design_effect);
  // The variance of a mean of recalls, each smoothed so that a small class with no mistakes still adds its doubt.
  double classes = 0;
  double variance = 0;
  double mean = 0;
  for (const ClassScore& score : result.per_class) {
    if (!score.recall) continue;
    const auto images = static_cast<double>(score.images);
    const double smoothed = (*score.recall * images + 0.5) / (images + 1);
    ++classes;
    mean += smoothed;
    variance += smoothed * (1 - smoothed) / images;
  }
  const double worth = std::min(mean * (classes - mean) / variance, static_cast<double>(result.images));
  std::tie(result.balanced_low, result.balanced_high) =
      wilson_interval(result.balanced_accuracy, worth / design_effect);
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

int64_t chosen_class(std::span<const double> log_probabilities, const std::vector<std::string>& classes,
                     const Calibration& calibration) {
  const auto claim = [&](int64_t index) {
    const auto threshold = calibration.thresholds.find(classes[index]);
    const double log = log_probabilities[index];
    if (threshold == calibration.thresholds.end()) return std::pair(0, log);
    return std::pair(std::exp(log) >= threshold->second ? 1 : -1, log);
  };
  return std::ranges::max(std::views::iota(int64_t{0}, std::ssize(classes)), {}, claim);
}

std::vector<int64_t> class_sizes(std::span<const Sample> samples, int64_t classes) {
  std::vector<int64_t> sizes(classes);
  for (const Sample& sample : samples) ++sizes[class_of(sample)];
  return sizes;
}

ClassScorer::ClassScorer(std::vector<std::string> classes, Calibration calibration)
    : classes_(std::move(classes)), calibration_(std::move(calibration)), reaching_(classes_.size()) {}

void ClassScorer::add(std::span<const float> logits, const Sample& sample, bool seen_in_training) {
  const std::vector<double> logs = log_probabilities(logits, calibration_.temperature);
  const int64_t truth = class_of(sample);
  const int64_t predicted = chosen_class(logs, classes_, calibration_);
  const bool correct = predicted == truth;
  Evaluation& evaluation = totals_.evaluation;
  evaluation.loss -= logs[truth];
  ++evaluation.images;
  ++cells_[{truth, predicted}];
  evaluation.seen_in_training += seen_in_training ? 1 : 0;
  unseen_correct_ += !seen_in_training && correct ? 1 : 0;

  const double confidence = std::isfinite(logs[predicted]) ? std::exp(logs[predicted]) : 0;
  const auto count_in = [&](Tally& tally) {
    tally = {tally.images + 1, tally.correct + (correct ? 1 : 0), tally.confidence + confidence};
  };
  if (sample.burst != 0) count_in(bursts_[sample.burst]);
  auto& bands = totals_.reliability;
  count_in(bands.at(std::min(bands.size() - 1, static_cast<size_t>(confidence * static_cast<double>(bands.size())))));
  for (size_t i = 0; i < kThresholds.size() && confidence >= kThresholds.at(i); ++i) count_in(kept_.at(i));
  const double least_log = std::log(kTradeThresholds.back());
  for (int64_t c = 0; c < std::ssize(logs); ++c) {
    for (size_t i = 0; i < kTradeThresholds.size() && logs[c] >= least_log; ++i) {
      if (std::exp(logs[c]) < kTradeThresholds.at(i)) continue;
      ++reaching_[c].at(i).images;
      reaching_[c].at(i).correct += c == truth ? 1 : 0;
    }
  }
  if (!correct) totals_.note({sample.source, classes_[truth], classes_[predicted], confidence});
}

std::vector<Trade> ClassScorer::trades_of_rare_classes(std::span<const int64_t> sizes) const {
  std::vector<Trade> trades;
  for (const size_t c : rare_among(sizes) | std::views::take(kMostRareClasses)) {
    for (const auto& [threshold, tally] : std::views::zip(kTradeThresholds, reaching_[c])) {
      const Alarms alarms{sizes[c], totals_.evaluation.images - sizes[c], tally.correct, tally.images - tally.correct};
      trades.push_back(alarms.trade(classes_[c], threshold));
    }
  }
  return trades;
}

Scores ClassScorer::result() const {
  Scores scores = totals_;
  Evaluation& result = scores.evaluation;
  const size_t classes = classes_.size();
  if (classes <= kLargestMatrix) result.confusion.assign(classes, std::vector<int64_t>(classes));
  std::vector<Tally> of_class(classes);
  std::vector<int64_t> predicted(classes);
  for (const auto& [cell, images] : cells_) {
    const auto [truth, guess] = cell;
    result.cells.push_back({truth, guess, images});
    if (!result.confusion.empty()) result.confusion[truth][guess] = images;
    of_class[truth].images += images;
    of_class[truth].correct += truth == guess ? images : 0;
    predicted[guess] += images;
  }
  int64_t correct = 0;
  int64_t present = 0;
  for (size_t c = 0; c < classes; ++c) {
    ClassScore score{classes_[c], of_class[c].images};
    if (predicted[c] > 0) score.precision = share_of(of_class[c].correct, predicted[c]);
    if (score.images > 0) {
      score.recall = share_of(of_class[c].correct, score.images);
      result.balanced_accuracy += *score.recall;
      ++present;
    }
    correct += of_class[c].correct;
    result.per_class.push_back(score);
  }
  result.loss /= static_cast<double>(result.images);
  result.accuracy = share_of(correct, result.images);
  result.balanced_accuracy /= static_cast<double>(present);
  if (const int64_t unseen = result.images - result.seen_in_training; unseen > 0)
    result.unseen_accuracy = share_of(unseen_correct_, unseen);
  set_intervals(result, images_per_witness(bursts_));
  result.baseline_accuracy =
      share_of(std::ranges::max(result.per_class, {}, &ClassScore::images).images, result.images);
  for (const Tally& band : scores.reliability) {
    result.calibration_error +=
        std::abs(band.confidence - static_cast<double>(band.correct)) / static_cast<double>(result.images);
  }
  for (size_t i = 0; i < kThresholds.size(); ++i) {
    Threshold& row = result.thresholds.emplace_back(Threshold{kThresholds.at(i), kept_.at(i).images});
    if (row.images > 0) row.accuracy = share_of(kept_.at(i).correct, row.images);
  }
  scores.figures = {{"loss", result.loss}, {"accuracy", result.accuracy}};
  const auto sizes = of_class | std::views::transform(&Tally::images) | std::ranges::to<std::vector>();
  result.rare_classes = trades_of_rare_classes(sizes);
  scores.merit = {is_skewed(sizes) ? result.balanced_accuracy : result.accuracy, -result.loss};
  return scores;
}

std::vector<Confusion> commonest_confusions(const Evaluation& evaluation) {
  std::vector<Confusion> confusions = evaluation.cells;
  std::erase_if(confusions, [](const Confusion& cell) { return cell.truth == cell.guess; });
  std::ranges::stable_sort(confusions, std::greater(), &Confusion::images);
  return confusions;
}

}  // namespace vit
