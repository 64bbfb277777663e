#pragma once

#include "flows/training_data.h"
#include "train/objective.h"
#include "weights/checkpoint.h"

namespace vit {

/// What every stage of a run works on.
struct Problem {
  TrainingData& data;
  const Objective& objective;
  const std::optional<Checkpoint>& pretrained;
  const std::optional<Checkpoint>& resumed_from;
  const TrainingContext& context;
};

}  // namespace vit
