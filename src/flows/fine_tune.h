#pragma once

#include "flows/training.h"

namespace vit {

/// A model that has not seen the held-out images.
struct Baseline {
  HeldOut held_out;
  StateDict weights;  ///< Of the last block and the head.
};

/// Trains the plan's last blocks, starting from the baseline. Leaves the model as it was, and returns false, unless the
/// held-out images find the result better than that.
bool fine_tune(const Run& run, const Baseline& baseline, Model& model, Outcome& outcome);

}  // namespace vit
