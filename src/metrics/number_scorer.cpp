#include "metrics/number_scorer.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "base/text.h"

namespace vit {
namespace {

constexpr int64_t kBands = 5;

/// `pairs` are sorted. Equal truths stay in one band.
std::vector<NumberBand> bands_of(std::span<const std::pair<double, double>> pairs) {
  std::vector<NumberBand> bands;
  for (const auto& [truth, answer] : pairs) {
    if (bands.empty() ||
        (bands.back().images >= ceil_div(std::ssize(pairs), kBands) && truth > bands.back().truths.high))
      bands.push_back({{truth, truth}});
    NumberBand& band = bands.back();
    band.truths.high = truth;
    const auto images = static_cast<double>(++band.images);
    band.mean_answer += (answer - band.mean_answer) / images;
    band.mae += (std::abs(answer - truth) - band.mae) / images;
  }
  return bands;
}

}  // namespace

void NumberScorer::add(std::span<const float> output, const Sample& sample, bool seen_in_training) {
  const double truth = parse_number(sample.label).value_or(centre_ + spread_ * sample.target[0]);
  const double answer = centre_ + spread_ * output[0];
  truths_and_answers_.emplace_back(truth, answer);
  ++totals_.evaluation.images;
  totals_.evaluation.seen_in_training += seen_in_training ? 1 : 0;
  totals_.evaluation.loss += std::abs(answer - truth) / spread_;
  totals_.note({sample.source, sample.label, number_text(answer), std::abs(answer - truth)});
}

Scores NumberScorer::result() const {
  Scores scores = totals_;
  auto pairs = truths_and_answers_;
  std::ranges::sort(pairs);
  const auto mean_of = [&](const auto& measure) {
    double sum = 0;
    for (const auto& [truth, answer] : pairs) sum += measure(truth, answer - truth);
    return sum / static_cast<double>(pairs.size());
  };
  const double median = pairs[pairs.size() / 2].first;
  const double mean = mean_of([](double truth, double) { return truth; });
  NumberScores& numbers = scores.evaluation.numbers.emplace();
  numbers.mae = mean_of([](double, double error) { return std::abs(error); });
  numbers.rmse = std::sqrt(mean_of([](double, double error) { return error * error; }));
  numbers.baseline_mae = mean_of([&](double truth, double) { return std::abs(truth - median); });
  if (pairs.front().first < pairs.back().first)
    numbers.r2 =
        1 - std::pow(numbers.rmse, 2) / mean_of([&](double truth, double) { return std::pow(truth - mean, 2); });
  if (margin_ >= 0)
    numbers.interval_coverage = mean_of([&](double, double error) { return std::abs(error) <= margin_ ? 1 : 0; });
  scores.bands = bands_of(pairs);
  scores.evaluation.loss /= static_cast<double>(pairs.size());
  scores.figures = {{"loss", scores.evaluation.loss}, {"mae", numbers.mae}, {"r2", numbers.r2.value_or(0)}};
  scores.merit = {-numbers.mae, -numbers.rmse};
  return scores;
}

}  // namespace vit
