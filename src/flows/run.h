#pragma once

#include "predict/engine.h"

namespace vit {

/// `vit train`: joins the other processes, finds or makes the run's folder, and trains in it unless it is finished.
TrainResult run_training(const TrainOptions& options, const GuessLabels& guess, const Context& caller);

}  // namespace vit
