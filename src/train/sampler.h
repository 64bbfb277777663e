#pragma once

#include <span>

#include "config/settings.h"
#include "dataset/sample.h"

namespace vit {

/// The order in which one epoch visits the samples.
std::vector<int64_t> epoch_order(std::span<const Sample> samples, const TrainSettings& settings, int64_t epoch);

/// Chooses each step's examples. They depend on the step's number alone, so resuming needs no state of this.
class Sampler {
 public:
  /// Both must outlive it.
  Sampler(std::span<const Sample> samples, const TrainSettings& settings);

  /// From now on these samples are passed over, and no others. An epoch keeps its length, and is filled up from its own
  /// start.
  void hold_out(std::span<const Sample> held_out);

  int64_t steps_per_epoch() const { return steps_per_epoch_; }
  std::vector<Sample> examples_of(int64_t step);

 private:
  std::span<const Sample> samples_;
  const TrainSettings* settings_;
  int64_t steps_per_epoch_;
  std::vector<bool> held_out_;
  std::optional<int64_t> ordered_epoch_;
  std::vector<int64_t> order_;
};

}  // namespace vit
