#pragma once

#include "flows/training.h"

namespace vit {

/// What a fine-tune starts from and has to beat: the model as it was before it had seen some of the training images.
struct Baseline {
  std::vector<Sample> held_out;
  StateDict weights;  ///< Those that differ from the model's.
  Tensor outputs;     ///< Of `held_out`.
};

/// Trains the blocks that the plan names. It returns whether held-out images found that better than the baseline; if
/// not, the model is left as it was. `outcome` takes what was observed in either case.
bool fine_tune(const Run& run, const Baseline& baseline, Model& model, Outcome& outcome);

}  // namespace vit
