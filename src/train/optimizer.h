#pragma once

#include "ops/adam.h"
#include "ops/replay.h"
#include "train/gradients.h"

namespace vit {

/// The rate at `step`, from 0, of `total`, as a share of the peak.
double scheduled_rate(const TrainSettings& settings, int64_t step, int64_t total);

/// Updates the parameters that require gradients.
class Optimizer {
 public:
  Optimizer(const Model& model, const TrainSettings& settings, ops::Pass pass, const Ranks& ranks);

  /// Applies the gradients of all processes, and clears them. `step` counts from 0.
  void step(int64_t step, double rate);

  Gradients& gradients() { return gradients_; }

  /// The moments, by "first/" or "second/" and the parameter's name. They are the live tensors.
  const StateDict& state() const { return state_; }

 private:
  /// Parameters that one fused call can update.
  struct Group {
    OptimizerKind kind;
    double rate_scale = 1;
    double decay = 0;
    ops::Trained tensors;
    ops::Replay replay;
  };

  void sgd(const Group& group, double rate) const;
  void muon(Group& group, double rate) const;

  TrainSettings settings_;
  ops::Pass pass_;
  Gradients gradients_;
  std::vector<Group> groups_;
  StateDict state_;
};

}  // namespace vit
