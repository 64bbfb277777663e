#pragma once

#include "flows/candidate.h"
#include "flows/problem.h"
#include "train/loop.h"

namespace vit {

/// The first frozen pass, over the training images and any that the run has set aside. Features show bursts that pixels
/// do not, so a run that splits its own data does so again here, unless it resumes.
Throughput survey(const Problem& problem, Candidate& candidate);

/// The images of that pass, by hash.
std::vector<Sample> surveyed_samples(const TrainingData& data);

}  // namespace vit
