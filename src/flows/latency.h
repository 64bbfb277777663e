#pragma once

#include "flows/plan.h"
#include "flows/problem.h"

namespace vit {

double median_seconds(int64_t turns, const std::function<void()>& work);

/// Times models as `vit predict` would run them on this machine.
class LatencyMeter {
 public:
  /// The problem must outlive it.
  explicit LatencyMeter(const Problem& problem) : problem_(&problem) {}

  /// Seconds for each picture: when it comes alone, or among many files if that takes longer.
  double seconds_of(const Settings& settings) const;

  /// The largest of the plan's grids with which the model keeps `adapt.max_latency`; 0 if none does.
  int64_t largest_grid(Settings settings, const InputPlan& input) const;

 private:
  const Problem* problem_;
};

/// With fewer patches along a side, a pretrained model tells little.
constexpr int64_t kLeastGrid = 4;

}  // namespace vit
