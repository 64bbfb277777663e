// Binary cross-entropy for each tag.

#include <ATen/ATen.h>

#include "train/objective.h"

namespace vit {
namespace {

Tensor cross_entropy(const Tensor& logits, const Tensor& targets) {
  return at::binary_cross_entropy_with_logits(logits, targets, {}, {}, at::Reduction::None);
}

Tensor calibrated(const Tensor& logits, const Calibration& calibration) {
  const Tensor scaled = logits / calibration.temperature;
  return calibration.shifts.empty() ? scaled : scaled + at::tensor(calibration.shifts).to(at::kFloat);
}

class MultilabelObjective : public Objective {
 public:
  using Objective::Objective;

  /// Only the tags that are there are smoothed: raising all the others would drown a rare one.
  Tensor loss(const Tensor& logits, const Tensor& targets, const TrainSettings& settings) const override {
    return cross_entropy(logits, targets * (1 - settings.label_smoothing)).sum();
  }

  Tensor figure(const Tensor& logits, const Tensor& targets) const override {
    return (logits > 0).eq(targets > 0).all(1).sum(at::kFloat);
  }
  const char* figure_name() const override { return "exact_match"; }

  /// Platt's scaling, with one slope for all tags and a shift for each, by Newton's method. His smoothed targets keep a
  /// tag with no mistakes from claiming certainty.
  Calibration calibrate(const Tensor& outputs, const Tensor& targets) const override {
    constexpr int kSteps = 15;
    constexpr double kDamping = 1e-3;
    const Tensor logits = outputs.to(at::kDouble);
    const Tensor positives = targets.sum(0, false, at::kDouble);
    const Tensor wanted =
        at::where(targets > 0, (positives + 1) / (positives + 2), 1 / (targets.size(0) - positives + 2));
    double slope = 0;
    Tensor shifts = wanted.mean(0).logit();
    for (int step = 0; step < kSteps; ++step) {
      const Tensor probabilities = (slope * logits + shifts).sigmoid();
      const Tensor gaps = probabilities - wanted;
      const Tensor bends = probabilities * (1 - probabilities);
      const Tensor by_shift = bends.sum(0) + kDamping;
      const Tensor centres = (bends * logits).sum(0) / by_shift;
      const Tensor centred = logits - centres;
      const auto change = ((gaps * centred).sum() / ((bends * centred.square()).sum() + kDamping)).item<double>();
      const double next = std::clamp(slope - change, 0.05, 50.0);
      shifts -= (gaps.sum(0) / by_shift).clamp(-1, 1) + (next - slope) * centres;
      slope = next;
    }
    const auto* first = shifts.const_data_ptr<double>();
    return {1 / slope, {first, first + shifts.numel()}};
  }

  /// The Brier score.
  Tensor errors(const Tensor& logits, const Tensor& targets, const Calibration& calibration) const override {
    return (calibrated(logits, calibration).sigmoid() - targets).square().sum(1);
  }

  Tensor surprise(const Tensor& logits, const Tensor& targets, const Calibration& calibration) const override {
    return cross_entropy(calibrated(logits, calibration), targets).sum(1);
  }

  std::pair<Tensor, Tensor> loss_and_slopes(const Tensor& logits, const Tensor& targets,
                                            const Tensor& weights) const override {
    return {(cross_entropy(logits, targets) * weights).sum(), (logits.clamp_min(-40).sigmoid() - targets) * weights};
  }
  double curvature() const override { return 0.1 / static_cast<double>(outputs()); }

  /// As for classes, but a smaller scale would bring every rare tag near to even odds.
  double head_scale() const override { return 0.4; }
};

}  // namespace

template <>
std::unique_ptr<Objective> make_objective_of_kind<TaskKind::multilabel>(int64_t outputs) {
  return std::make_unique<MultilabelObjective>(outputs);
}

}  // namespace vit
