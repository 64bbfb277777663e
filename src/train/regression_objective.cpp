// Huber's loss on standardised numbers: a few wild labels do not pull the rest along.

#include <ATen/ATen.h>

#include "train/objective.h"

namespace vit {
namespace {

/// In standard deviations: the loss is the squared error below it, and the absolute error above.
constexpr double kBend = 0.2;

Tensor huber(const Tensor& outputs, const Tensor& targets) {
  return at::smooth_l1_loss(outputs, targets, at::Reduction::None, kBend);
}

class RegressionObjective : public Objective {
 public:
  using Objective::Objective;

  Tensor loss(const Tensor& outputs, const Tensor& targets, const TrainSettings& /*settings*/) const override {
    return huber(outputs, targets).sum();
  }

  /// The training images' variance is 1.
  Tensor figure(const Tensor& outputs, const Tensor& targets) const override {
    return (1 - (outputs - targets).square()).sum(at::kFloat);
  }
  const char* figure_name() const override { return "r2"; }

  Calibration calibrate(const Tensor& /*outputs*/, const Tensor& /*targets*/) const override { return {}; }

  Tensor errors(const Tensor& outputs, const Tensor& targets, const Calibration& /*calibration*/) const override {
    return (outputs - targets).abs().sum(1) / 2;
  }

  Tensor surprise(const Tensor& outputs, const Tensor& targets, const Calibration& /*calibration*/) const override {
    return huber(outputs, targets).sum(1);
  }

  std::pair<Tensor, Tensor> loss_and_slopes(const Tensor& outputs, const Tensor& targets,
                                            const Tensor& weights) const override {
    return {(huber(outputs, targets) * weights).sum(), ((outputs - targets) / kBend).clamp(-1, 1) * weights};
  }
  double curvature() const override { return 1; }

  double head_scale() const override { return 1; }
};

}  // namespace

template <>
std::unique_ptr<Objective> make_objective_of_kind<TaskKind::regression>(int64_t outputs) {
  return std::make_unique<RegressionObjective>(outputs);
}

}  // namespace vit
