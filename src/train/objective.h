#pragma once

#include <span>

#include "config/calibration.h"
#include "config/settings.h"
#include "dataset/sample.h"
#include "ops/tensors.h"

namespace vit {

/// The half of a Task that needs LibTorch: what training makes smaller. Outputs are [samples, outputs].
class Objective {
 public:
  explicit Objective(int64_t outputs) : outputs_(outputs) {}
  virtual ~Objective() = default;

  int64_t outputs() const { return outputs_; }

  /// On the CPU, with a first axis over the samples.
  virtual Tensor targets_of(std::span<const Sample> samples) const;

  /// Summed over the samples, as is the next. Neither may wait for the device.
  virtual Tensor loss(const Tensor& outputs, const Tensor& targets, const TrainSettings& settings) const = 0;

  /// A score of at most 1 for each sample, such as "accuracy".
  virtual Tensor figure(const Tensor& outputs, const Tensor& targets) const = 0;
  virtual const char* figure_name() const = 0;
  double mean_figure(const Tensor& outputs, const Tensor& targets) const {
    return figure(outputs, targets).item<double>() / static_cast<double>(outputs.size(0));
  }

  /// From held-out samples.
  virtual Calibration calibrate(const Tensor& outputs, const Tensor& targets) const = 0;

  /// [samples]: what decides between two models on held-out samples; less is better. Guessing gives about a half.
  virtual Tensor errors(const Tensor& outputs, const Tensor& targets, const Calibration& calibration) const = 0;

  /// [samples]: the negative log-likelihood, but for a constant. It chooses a linear head's penalty.
  virtual Tensor surprise(const Tensor& outputs, const Tensor& targets, const Calibration& calibration) const = 0;

  /// What a linear head is fitted by: a sum with `weights` [samples, 1], and its gradient by the outputs.
  virtual std::pair<Tensor, Tensor> loss_and_slopes(const Tensor& outputs, const Tensor& targets,
                                                    const Tensor& weights) const = 0;
  /// That loss's usual second derivative by one output.
  virtual double curvature() const = 0;

  /// Of its calibrated outputs, with which a linear head starts to be trained with the last block.
  virtual double head_scale() const = 0;

  /// [part]: how much each of these counts in a choice between models for `all`. The mean is 1.
  virtual Tensor importance(std::span<const Sample> part, std::span<const Sample> all) const;

  /// errors() of held-out samples, calibrated on those very samples and weighed by their importance.
  Tensor held_out_errors(const Tensor& outputs, std::span<const Sample> held_out, std::span<const Sample> all) const;

 private:
  int64_t outputs_;
};

std::unique_ptr<Objective> make_objective(TaskKind kind, int64_t outputs);

/// Each task's own file specialises this.
template <TaskKind kKind>
std::unique_ptr<Objective> make_objective_of_kind(int64_t outputs);

/// int64 [samples]
Tensor strata_of(std::span<const Sample> samples);

}  // namespace vit
