#pragma once

#include "predict/engine.h"

namespace vit {

/// Loads it on first use.
const Engine& engine();

/// As choose_machine. It loads the engine only if this build has CUDA and the options allow a GPU.
Machine machine_for(const RuntimeOptions& options, const Log& log);

}  // namespace vit
