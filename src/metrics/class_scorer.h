#pragma once

#include "metrics/scores.h"

namespace vit {

/// Of a sample of the multiclass task.
inline int64_t class_of(const Sample& sample) { return static_cast<int64_t>(sample.target.at(0)); }

/// log(softmax(logits / temperature)).
std::vector<double> log_probabilities(std::span<const float> logits, double temperature);

/// Scores for one class per image.
class ClassScorer : public Scorer {
 public:
  ClassScorer(std::vector<std::string> classes, double temperature);

  void add(std::span<const float> logits, const Sample& sample, bool seen_in_training) override;
  Scores result() const override;

 private:
  static constexpr std::array kThresholds{0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99};

  std::vector<std::string> classes_;
  double temperature_;
  Scores totals_;
  std::array<Tally, kThresholds.size()> kept_;
  int64_t unseen_correct_ = 0;
  std::map<std::pair<size_t, size_t>, int64_t> cells_;  // By true and predicted class.
  std::map<uint64_t, Tally> bursts_;
};

}  // namespace vit
