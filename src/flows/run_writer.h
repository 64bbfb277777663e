#pragma once

#include "flows/plan.h"
#include "flows/training_data.h"
#include "report/run_report.h"
#include "store/run_folder.h"
#include "weights/checkpoint.h"

namespace vit {

/// Fills a run's folder. In all but the first of a run's processes, it has no folder and writes nothing.
class RunWriter {
 public:
  /// Writes the config and the lists, which starts the run.
  RunWriter(const RunFolder* folder, RunHeading heading, const TrainingData& data);

  const fs::path& path() const { return path_; }

  /// Again, after the split has changed.
  void write_lists() const;

  void save_step(int64_t step, const Model& model, TensorFile training_state) const;
  void update_report(const Observations& observations, RunState state);
  void save_final(const Model& model, const Calibration& calibration, Json summary) const;

  double report_seconds() const { return report_.seconds(); }

 private:
  Checkpoint checkpoint_of(const Model& model, TensorFile training_state) const;

  const RunFolder* folder_;
  const TrainingData* data_;
  fs::path path_;
  Settings settings_;
  RunReport report_;
};

}  // namespace vit
