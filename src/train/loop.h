#pragma once

#include "metrics/scores.h"
#include "ops/pace.h"
#include "train/backpropagation.h"
#include "train/optimizer.h"
#include "train/sampler.h"

namespace vit {

/// Of the steps taken in this process.
struct Throughput {
  int64_t images = 0;
  double seconds = 0;
  double seconds_on_data = 0;
};

/// Gradient descent on the parameters that require gradients, and nothing else: whoever runs it decides when to look,
/// save and stop. Every random draw is keyed by the step, so the step's number, the weights and state() are all that
/// resuming needs.
class TrainingLoop {
 public:
  /// The references must outlive it.
  TrainingLoop(Model& model, const Objective& objective, const TrainSettings& settings, int64_t micro_batch,
               const TrainingContext& context);

  /// The next of `total_steps`, which places it on the schedule.
  void take_step(Sampler& sampler, const Loader& loader, int64_t total_steps);

  /// How many have been taken.
  int64_t step() const { return step_; }
  const Throughput& throughput() const { return throughput_; }

  /// The means over all processes since this was last called.
  Figures take_figures();

  /// The weights to evaluate and to keep: the moving average if there is one.
  const Model& kept_model() const { return average_ ? *average_ : *model_; }

  /// Throws if training has gone wrong. It waits for the device.
  void require_finite_weights() const;

  Arrays state() const;
  void restore(int64_t step, const Arrays& state);

 private:
  Tensor totals_of_all() const;
  void require_finite(const Tensor& value) const;
  void update_average(const Model& average) const;

  Model* model_;
  const Objective* objective_;
  const TrainSettings* settings_;
  const TrainingContext* context_;
  Backpropagation backpropagation_;
  Optimizer optimizer_;
  std::optional<Model> average_;
  int64_t step_ = 0;
  Tensor totals_;  // On the device: loss, the objective's figure, images.
  ops::Pace pace_;
  Throughput throughput_;
};

}  // namespace vit
