#pragma once

#include "flows/training.h"

namespace vit {

/// Adapts a pretrained model: one frozen pass and a cross-validated head, then a fine-tune of the last blocks where
/// there is room to gain, which is kept only if held-out training images say that it is better.
/// `data` is the run's, whose split the frozen pass may settle anew.
Outcome adapt(const Run& run, TrainingData& data, Model& model, ImageLoader& images);

}  // namespace vit
