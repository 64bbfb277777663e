#pragma once

#include "model/vit.h"

namespace vit {

/// The rate at `step`, from 0, of `total`, as a share of the peak.
double scheduled_rate(const TrainSettings& settings, int64_t step, int64_t total);

/// Updates the parameters that require gradients.
class Optimizer {
 public:
  Optimizer(const Vit& model, const TrainSettings& settings, ops::Pass pass);

  /// Applies the gradients and clears them. `step` counts from 0.
  void step(int64_t step, double rate);

  /// The moments, by "first/" or "second/" and the parameter's name. They are the live tensors.
  const StateDict& state() const { return state_; }

 private:
  /// Parameters that one fused call can update.
  struct Group {
    bool muon = false;
    double rate_scale = 1;
    double decay = 0;
    std::vector<Tensor> weights;
    std::vector<Tensor> grads;
    std::vector<Tensor> first;
    std::vector<Tensor> second;
  };

  void clip() const;
  void adam(const Group& group, int64_t step, double rate) const;
  void tuned_adam(const Group& group, int64_t step, double rate) const;
  void sgd(const Group& group, double rate) const;
  void muon(const Group& group, double rate) const;

  TrainSettings settings_;
  ops::Pass pass_;
  std::vector<Group> groups_;
  std::vector<Tensor> grads_;
  StateDict state_;
};

}  // namespace vit
