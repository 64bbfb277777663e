#pragma once

#include "flows/head.h"
#include "flows/plan.h"

namespace vit {

/// Throws UsageError if even the smallest model would be too slow for `adapt.max_latency`.
void require_reachable_latency(const Problem& problem, const InputPlan& input);

/// Settles the model's image size and depth, by the training images alone, and gives that candidate.
Probed climb(const Problem& problem, const InputPlan& input, std::unique_ptr<Candidate> surveyed);

}  // namespace vit
