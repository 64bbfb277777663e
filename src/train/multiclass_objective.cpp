// Cross-entropy over logits. Targets are the classes' indices.

#include <ATen/ATen.h>

#include "metrics/class_scorer.h"
#include "train/objective.h"

namespace vit {
namespace {

/// A smaller class counts as if it had so many images, or chance in a few of them would make every choice.
constexpr double kLeastClassSize = 20;

class MulticlassObjective : public Objective {
 public:
  using Objective::Objective;

  Tensor targets_of(std::span<const Sample> samples) const override {
    std::vector<int64_t> classes;
    for (const Sample& sample : samples) classes.push_back(class_of(sample));
    return at::tensor(classes);
  }

  Tensor loss(const Tensor& logits, const Tensor& targets, const TrainSettings& settings) const override {
    return at::cross_entropy_loss(logits, targets, {}, at::Reduction::Sum, -1, settings.label_smoothing);
  }

  Tensor figure(const Tensor& logits, const Tensor& targets) const override {
    return logits.argmax(1).eq(targets).sum(at::kFloat);
  }
  const char* figure_name() const override { return "accuracy"; }

  /// The loss is convex in 1 / temperature, so a ternary search finds its minimum.
  Calibration calibrate(const Tensor& logits, const Tensor& targets) const override {
    const auto loss_at = [&](double log) { return surprise(logits, targets, {std::exp(log)}).mean().item<double>(); };
    double low = std::log(0.02);
    double high = std::log(20.0);
    while (high - low > 0.01) {
      const double third = (high - low) / 3;
      if (loss_at(low + third) < loss_at(high - third)) {
        high -= third;
      } else {
        low += third;
      }
    }
    return {std::exp((low + high) / 2)};
  }

  /// The Brier score: the squared error of the probabilities. On a few hundred images it is steadier than accuracy.
  Tensor errors(const Tensor& logits, const Tensor& targets, const Calibration& calibration) const override {
    return ((logits / calibration.temperature).softmax(1) - at::one_hot(targets, outputs())).square().sum(1);
  }

  /// Targets are smoothed by one image's worth, so that a set with no mistakes does not claim certainty.
  Tensor surprise(const Tensor& logits, const Tensor& targets, const Calibration& calibration) const override {
    const double smoothing = 1 / static_cast<double>(targets.size(0) + 1);
    return at::cross_entropy_loss(logits / calibration.temperature, targets, {}, at::Reduction::None, -1, smoothing);
  }

  std::pair<Tensor, Tensor> loss_and_slopes(const Tensor& logits, const Tensor& targets,
                                            const Tensor& weights) const override {
    const Tensor logs = logits.log_softmax(1);
    const Tensor column = targets.unsqueeze(1);
    // The floor keeps subnormal numbers, which are slow, out of the products.
    return {-(logs.gather(1, column) * weights).sum(),
            (logs.clamp_min(-40).exp_() * weights).scatter_add_(1, column, -weights)};
  }
  double curvature() const override { return 0.1 / static_cast<double>(outputs()); }

  /// At full scale it is sure of every image that it was fitted to, and leaves the block nothing to learn from.
  double head_scale() const override { return 0.2; }

  Tensor importance(std::span<const Sample> part, std::span<const Sample> all) const override {
    const std::vector<int64_t> sizes = class_sizes(all, outputs());
    if (!is_skewed(sizes)) return Objective::importance(part, all);
    const Tensor weights = at::tensor(sizes).index_select(0, targets_of(part)).clamp_min(kLeastClassSize).reciprocal();
    return weights / weights.mean();
  }
};

}  // namespace

template <>
std::unique_ptr<Objective> make_objective_of_kind<TaskKind::multiclass>(int64_t outputs) {
  return std::make_unique<MulticlassObjective>(outputs);
}

}  // namespace vit
