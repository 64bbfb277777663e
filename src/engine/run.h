#pragma once

#include "engine/events.h"
#include "vit/train.h"

namespace vit {

/// A whole training run: from options to a finished run folder.
TrainResult run_training(const TrainOptions& options, const Events& events);

}  // namespace vit
