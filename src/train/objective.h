#pragma once

#include <span>

#include "config/settings.h"
#include "dataset/sample.h"
#include "ops/tensors.h"

namespace vit {

/// outputs = features * weight^T + bias.
struct LinearHead {
  Tensor weight;
  Tensor bias;

  Tensor outputs(const Tensor& features) const;
};

/// What cross-validation says of a linear head.
struct HeadChoice {
  double penalty = 0;
  Calibration calibration;
  std::optional<double> score;  ///< The objective's figure, out of fold; nothing if there were too few images to tell.
  double balanced_score = 0;    ///< The same, with every stratum counting alike.
};

/// Calibrated outputs [rows, outputs], each from a head that was neither fitted nor chosen on that sample.
struct CrossValidation {
  std::vector<int64_t> rows;  ///< The samples that could be scored so.
  Tensor outputs;
};

/// The half of a Task that needs LibTorch: what training makes smaller. Outputs are [samples, outputs].
class Objective {
 public:
  virtual ~Objective() = default;

  /// On the CPU, with a first axis over the samples.
  virtual Tensor targets_of(std::span<const Sample> samples) const = 0;

  /// Summed over the samples, as is the next. Neither may wait for the device.
  virtual Tensor loss(const Tensor& outputs, const Tensor& targets, const TrainSettings& settings) const = 0;

  /// A score from 0 to 1 for each sample, such as "accuracy".
  virtual Tensor figure(const Tensor& outputs, const Tensor& targets) const = 0;
  virtual const char* figure_name() const = 0;

  /// From held-out samples.
  virtual Calibration calibrate(const Tensor& outputs, const Tensor& targets) const = 0;

  /// [samples]: what decides between two models on held-out samples; less is better.
  virtual Tensor errors(const Tensor& outputs, const Tensor& targets, const Calibration& calibration) const = 0;

  /// The same, once the outputs are calibrated on these very samples.
  Tensor calibrated_errors(const Tensor& outputs, const Tensor& targets) const {
    return errors(outputs, targets, calibrate(outputs, targets));
  }
  double mean_figure(const Tensor& outputs, const Tensor& targets) const {
    return figure(outputs, targets).item<double>() / static_cast<double>(outputs.size(0));
  }

  /// On frozen features [samples, width]. `poll` is called between fits.
  virtual HeadChoice choose_head(const Tensor& features, std::span<const Sample> samples, const TrainSettings& settings,
                                 const std::function<void()>& poll) const = 0;
  virtual CrossValidation cross_validate(const Tensor& features, std::span<const Sample> samples,
                                         const TrainSettings& settings) const = 0;
  virtual LinearHead fit_head(const Tensor& features, std::span<const Sample> samples, const TrainSettings& settings,
                              double penalty) const = 0;
};

std::unique_ptr<Objective> make_objective(TaskKind kind, int64_t outputs);

/// Each task's own file specialises this.
template <TaskKind kKind>
std::unique_ptr<Objective> make_objective_of_kind(int64_t outputs);

}  // namespace vit
