#pragma once

#include "config/calibration.h"
#include "metrics/scores.h"

namespace vit {

/// Of a sample of the multiclass task.
inline int64_t class_of(const Sample& sample) { return static_cast<int64_t>(sample.target.at(0)); }

/// log(softmax(logits / temperature)).
std::vector<double> log_probabilities(std::span<const float> logits, double temperature);

/// The class to answer: the likeliest that reaches its threshold, or else the likeliest that has none.
int64_t chosen_class(std::span<const double> log_probabilities, const std::vector<std::string>& classes,
                     const Calibration& calibration);

/// Of samples of the multiclass task.
std::vector<int64_t> class_sizes(std::span<const Sample> samples, int64_t classes);

/// Scores for one class per image.
class ClassScorer : public Scorer {
 public:
  ClassScorer(std::vector<std::string> classes, Calibration calibration);

  void add(std::span<const float> logits, const Sample& sample, bool seen_in_training) override;
  Scores result() const override;

 private:
  static constexpr std::array kThresholds{0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99};
  static constexpr std::array kTradeThresholds{0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01};

  std::vector<Trade> trades_of_rare_classes(std::span<const int64_t> sizes) const;

  std::vector<std::string> classes_;
  Calibration calibration_;
  Scores totals_;
  std::array<Tally, kThresholds.size()> kept_;
  int64_t unseen_correct_ = 0;
  std::map<std::pair<size_t, size_t>, int64_t> cells_;  // By true and predicted class.
  std::map<uint64_t, Tally> bursts_;
  // By class: the images that reach each of the trade's thresholds for it, and how many of those have it.
  std::vector<std::array<Tally, kTradeThresholds.size()>> reaching_;
};

}  // namespace vit
