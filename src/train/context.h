#pragma once

#include "base/context.h"
#include "base/stopwatch.h"
#include "ops/backend.h"
#include "ops/device.h"
#include "store/cache_folder.h"
#include "train/ranks.h"

namespace vit {

/// Where a run trains, and with whom. A function that takes one may exchange data with the other processes.
struct TrainingContext : Context {
  Ranks ranks;
  Machine machine;
  Stopwatch clock;                   ///< Since the command began.
  std::optional<CacheFolder> cache;  ///< Nothing if no features are kept between commands.

  c10::Device device() const { return device_of(machine); }
  ops::Pass pass() const { return {.precision = machine.precision}; }
};

}  // namespace vit
