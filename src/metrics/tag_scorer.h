#pragma once

#include "config/calibration.h"
#include "metrics/scores.h"

namespace vit {

/// Stands between an image's tags wherever vit writes them in one cell.
constexpr char kTagSeparator = ';';

/// The names whose flags are not 0, as such a cell.
std::string tags_text(const std::vector<std::string>& names, std::span<const float> flags);

/// Such a cell, for people to read.
inline std::string or_no_tags(const std::string& tags) { return tags.empty() ? "no tags" : tags; }

std::vector<double> tag_probabilities(std::span<const float> logits, const Calibration& calibration);
double threshold_of(const std::string& tag, const Calibration& calibration);

/// An image, as one tag sees it.
struct Ranked {
  float score = 0;
  bool is_positive = false;
};

/// Over all thresholds.
struct RankingScores {
  double average_precision = 0;
  double best_f1 = 0;
};

/// At least one image is positive.
RankingScores ranking_scores(std::vector<Ranked> images);

/// Scores for any number of tags per image.
class TagScorer : public Scorer {
 public:
  TagScorer(std::vector<std::string> tags, Calibration calibration);

  void add(std::span<const float> logits, const Sample& sample, bool seen_in_training) override;
  Scores result() const override;

 private:
  std::vector<std::string> tags_;
  Calibration calibration_;
  Scores totals_;
  int64_t exact_ = 0;
  std::vector<Alarms> alarms_;  // By tag, as is the next.
  std::vector<std::vector<Ranked>> ranked_;
};

}  // namespace vit
