#include "engine/scores.h"

#include <ATen/ATen.h>

#include <cmath>
#include <numeric>

namespace vit {
namespace {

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

Tensor labels_of(std::span<const Sample> samples) {
  std::vector<int64_t> labels;
  for (const Sample& sample : samples) labels.push_back(sample.class_index);
  return at::tensor(labels);
}

Scorer::Scorer(std::vector<std::string> classes) : classes_(std::move(classes)) {
  totals_.confusion.assign(classes_.size(), std::vector<int64_t>(classes_.size()));
}

void Scorer::add(std::span<const float> logits, int64_t label, bool seen_in_training) {
  const auto best = std::ranges::max_element(logits);
  const int64_t predicted = best - logits.begin();
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - *best);
  totals_.loss += std::log(sum) + *best - logits[label];
  ++totals_.images;
  ++totals_.confusion[label][predicted];
  totals_.seen_in_training += seen_in_training ? 1 : 0;
  unseen_correct_ += !seen_in_training && predicted == label ? 1 : 0;
}

void Scorer::add(const Tensor& logits, std::span<const Sample> samples) {
  const Tensor rows = logits.contiguous();
  for (int64_t i = 0; i < std::ssize(samples); ++i) add(row_of(rows, i), samples[i].class_index);
}

Evaluation Scorer::result() const {
  Evaluation result = totals_;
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
  return result;
}

}  // namespace vit
