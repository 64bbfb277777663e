#pragma once

#include "vit/error.h"
#include "vit/options.h"
#include "vit/results.h"

namespace vit {

struct TrainOptions {
  ConfigOptions config;  ///< With no file, `default.yaml`, or the run's own config when resuming.
  RuntimeOptions runtime;
  std::string out;      ///< The run folder; by default a new one under `runs/`.
  bool resume = false;  ///< Continues `out`, or else the newest unfinished run.
  bool alone = false;   ///< Even if an MPI launcher started several processes.
  std::string command;  ///< Shown in the report.
  ProgressCallback on_progress;
  /// Polled between steps. Once it returns true, the run saves its work and train() throws Stopped.
  std::function<bool()> should_stop;
};

TrainResult train(const TrainOptions& options);

}  // namespace vit
