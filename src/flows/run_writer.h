#pragma once

#include "flows/plan.h"
#include "flows/training_data.h"
#include "ops/model.h"
#include "report/run_report.h"
#include "store/run_folder.h"
#include "weights/checkpoint.h"

namespace vit {

/// Fills a run's folder. In all but the first of a run's processes, it has no folder and writes nothing.
class RunWriter {
 public:
  RunWriter(const RunFolder* folder, fs::path path, const TrainingData& data)
      : folder_(folder), data_(&data), path_(std::move(path)) {}

  const fs::path& path() const { return path_; }

  /// Writes the config and the lists, from when on the run can be resumed. Again whenever more of them is settled.
  void start(RunHeading heading);

  void save_step(int64_t step, const Model& model, TensorFile training_state) const;
  void update_report(const Observations& observations, RunState state);
  /// They have a file of their own, so that the same run gives the same final.pt.
  void save_times(double train_seconds, double predict_seconds) const;
  /// int8 is calibrated on the `typical` pictures.
  void save_final(const Model& model, const Calibration& calibration, const std::optional<Familiarity>& familiarity,
                  std::span<const Image> typical, Json summary) const;

  double report_seconds() const { return report_.seconds(); }

 private:
  void write_lists() const;
  Checkpoint checkpoint_of(const Model& model, TensorFile training_state) const;

  const RunFolder* folder_;
  const TrainingData* data_;
  fs::path path_;
  Settings settings_;
  RunReport report_{{}};
};

}  // namespace vit
