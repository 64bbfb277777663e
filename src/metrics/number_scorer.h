#pragma once

#include "config/classes.h"
#include "metrics/scores.h"

namespace vit {

/// Scores for one number per image.
class NumberScorer : public Scorer {
 public:
  /// `margin` is as in Calibration.
  NumberScorer(const Classes& unit, double margin) : centre_(unit.centre), spread_(unit.spread), margin_(margin) {}

  void add(std::span<const float> output, const Sample& sample, bool seen_in_training) override;
  Scores result() const override;

 private:
  double centre_;
  double spread_;
  double margin_;
  Scores totals_;
  std::vector<std::pair<double, double>> truths_and_answers_;
};

}  // namespace vit
