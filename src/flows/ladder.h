#pragma once

#include "flows/head.h"
#include "flows/plan.h"

namespace vit {

/// Settles the model's image size and depth, by the training images alone, and gives that candidate.
Probed climb(const Problem& problem, const InputPlan& input, std::unique_ptr<Candidate> surveyed);

}  // namespace vit
