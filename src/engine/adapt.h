#pragma once

#include "engine/trainer.h"
#include "engine/training_data.h"

// Adapting a pretrained model: one frozen pass and a cross-validated head, then a fine-tune of the last blocks where
// there is room to gain, which is kept only if held-out training images say that it is better.

namespace vit {

/// Settles `adapt.blocks: auto`. If a time limit does not allow even the frozen pass, thins out `data.train`.
void plan_adaptation(Settings& settings, TrainingData& data, const Workshop& shop);

/// Leaves the model with the weights to keep, and returns its temperature.
double adapt(TrainingData& data, Workshop& shop);

}  // namespace vit
