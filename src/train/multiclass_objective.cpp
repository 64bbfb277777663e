// Cross-entropy over logits. Targets are the classes' indices.

#include <ATen/ATen.h>

#include "train/cross_validation.h"
#include "train/logistic_regression.h"

namespace vit {
namespace {

class MulticlassObjective : public Objective {
 public:
  explicit MulticlassObjective(int64_t classes) : classes_(classes) {}

  Tensor targets_of(std::span<const Sample> samples) const override { return classes_of(samples); }

  Tensor loss(const Tensor& logits, const Tensor& targets, const TrainSettings& settings) const override {
    return at::cross_entropy_loss(logits, targets, {}, at::Reduction::Sum, -1, settings.label_smoothing);
  }

  Tensor figure(const Tensor& logits, const Tensor& targets) const override {
    return logits.argmax(1).eq(targets).sum(at::kFloat);
  }
  const char* figure_name() const override { return "accuracy"; }

  Calibration calibrate(const Tensor& logits, const Tensor& targets) const override {
    return {fit_temperature(logits, targets)};
  }

  /// The Brier score: the squared error of the probabilities. On a few hundred images it is steadier than accuracy.
  Tensor errors(const Tensor& logits, const Tensor& targets, const Calibration& calibration) const override {
    return ((logits / calibration.temperature).softmax(1) - at::one_hot(targets, classes_)).square().sum(1);
  }

  HeadChoice choose_head(const Tensor& features, std::span<const Sample> samples, const TrainSettings& settings,
                         const std::function<void()>& poll) const override {
    return choose_logistic_regression(features, samples, classes_, settings, poll);
  }

  CrossValidation cross_validate(const Tensor& features, std::span<const Sample> samples,
                                 const TrainSettings& settings) const override {
    return cross_validate_logistic_regression(features, samples, classes_, settings);
  }

  LinearHead fit_head(const Tensor& features, std::span<const Sample> samples, const TrainSettings& settings,
                      double penalty) const override {
    return fit_logistic_regression(features, classes_of(samples), classes_, settings.balance_classes, penalty);
  }

 private:
  int64_t classes_;
};

}  // namespace

template <>
std::unique_ptr<Objective> make_objective_of_kind<TaskKind::multiclass>(int64_t outputs) {
  return std::make_unique<MulticlassObjective>(outputs);
}

}  // namespace vit
