#include "metrics/tag_scorer.h"

#include <algorithm>
#include <cmath>

namespace vit {
namespace {

double f1_of(int64_t hits, int64_t answered, int64_t positives) {
  return answered + positives > 0 ? share_of(2 * hits, answered + positives) : 0;
}

}  // namespace

std::string tags_text(const std::vector<std::string>& names, std::span<const float> flags) {
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    if (flags[i] != 0) text += text.empty() ? names[i] : kTagSeparator + names[i];
  }
  return text;
}

std::vector<double> tag_probabilities(std::span<const float> logits, const Calibration& calibration) {
  std::vector<double> probabilities;
  for (size_t i = 0; i < logits.size(); ++i)
    probabilities.push_back(1 / (1 + std::exp(-calibration.calibrated(logits, i))));
  return probabilities;
}

double threshold_of(const std::string& tag, const Calibration& calibration) {
  const auto found = calibration.thresholds.find(tag);
  return found != calibration.thresholds.end() ? found->second : 0.5;
}

RankingScores ranking_scores(std::vector<Ranked> images) {
  std::ranges::sort(images, std::greater(), &Ranked::score);
  const int64_t positives = std::ranges::count_if(images, &Ranked::is_positive);
  RankingScores scores;
  int64_t hits = 0;
  int64_t hits_before = 0;
  for (int64_t answered = 1; answered <= std::ssize(images); ++answered) {
    hits += images[answered - 1].is_positive ? 1 : 0;
    // No threshold parts equal scores.
    if (answered < std::ssize(images) && images[answered].score == images[answered - 1].score) continue;
    scores.average_precision += share_of(hits - hits_before, positives) * share_of(hits, answered);
    scores.best_f1 = std::max(scores.best_f1, f1_of(hits, answered, positives));
    hits_before = hits;
  }
  return scores;
}

TagScorer::TagScorer(std::vector<std::string> tags, Calibration calibration)
    : tags_(std::move(tags)), calibration_(std::move(calibration)), alarms_(tags_.size()), ranked_(tags_.size()) {}

void TagScorer::add(std::span<const float> logits, const Sample& sample, bool seen_in_training) {
  const std::vector<double> probabilities = tag_probabilities(logits, calibration_);
  Evaluation& evaluation = totals_.evaluation;
  ++evaluation.images;
  evaluation.seen_in_training += seen_in_training ? 1 : 0;
  std::vector<float> answered;
  double worst = 0;
  for (size_t tag = 0; tag < tags_.size(); ++tag) {
    const bool has_it = sample.target[tag] > 0;
    const bool is_answered = probabilities[tag] >= threshold_of(tags_[tag], calibration_);
    answered.push_back(is_answered ? 1 : 0);
    alarms_[tag].add(has_it, is_answered);
    ranked_[tag].push_back({logits[tag], has_it});
    const double against = calibration_.calibrated(logits, tag) * (has_it ? -1 : 1);
    evaluation.loss += std::max(against, 0.0) + std::log1p(std::exp(-std::abs(against)));
    if (has_it != is_answered) worst = std::max(worst, std::abs(probabilities[tag] - sample.target[tag]));
  }
  if (answered == sample.target) {
    ++exact_;
  } else {
    totals_.note(
        {sample.source, or_no_tags(tags_text(tags_, sample.target)), or_no_tags(tags_text(tags_, answered)), worst});
  }
}

Scores TagScorer::result() const {
  Scores scores = totals_;
  Evaluation& result = scores.evaluation;
  TagScores& means = result.tags.emplace();
  const auto scored = static_cast<double>(std::ranges::count_if(alarms_, &Alarms::positives));
  Alarms all;
  for (size_t tag = 0; tag < tags_.size(); ++tag) {
    const auto& [positives, others, hits, false_alarms] = alarms_[tag];
    all = {all.positives + positives, all.others + others, all.hits + hits, all.false_alarms + false_alarms};
    ClassScore& score = result.per_class.emplace_back(tags_[tag], positives);
    if (hits + false_alarms > 0) score.precision = share_of(hits, hits + false_alarms);
    if (positives == 0) continue;
    score.recall = share_of(hits, positives);
    means.macro_f1 += score.f1.emplace(f1_of(hits, hits + false_alarms, positives)) / scored;
    means.mean_average_precision +=
        score.average_precision.emplace(ranking_scores(ranked_[tag]).average_precision) / scored;
    means.baseline_average_precision += share_of(positives, result.images) / scored;
  }
  means.micro_f1 = f1_of(all.hits, all.hits + all.false_alarms, all.positives);
  means.exact_match = share_of(exact_, result.images);
  result.loss /= static_cast<double>(result.images);
  scores.figures = {{"loss", result.loss},
                    {"exact_match", means.exact_match},
                    {"mean_average_precision", means.mean_average_precision}};
  scores.merit = {means.mean_average_precision, -result.loss};
  return scores;
}

}  // namespace vit
