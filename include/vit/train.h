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
  LogCallback on_log;
};

VIT_API TrainResult train(const TrainOptions& options);

/// This process's number among those that train() has joined under an MPI launcher; 0 if it is alone. All get the
/// result, and the first should be the one to report it.
VIT_API int process_rank();

/// After train() has thrown, ends all of those processes with this exit status. Returns only if it is alone.
VIT_API void abort_processes(int status);

}  // namespace vit
