#pragma once

#include "flows/advice.h"
#include "flows/early_stopping.h"
#include "flows/run_writer.h"
#include "flows/time_limit.h"
#include "train/image_loader.h"
#include "train/loop.h"
#include "weights/familiarity.h"

namespace vit {

/// All that is settled before a run trains.
struct Run {
  const Plan& plan;
  const TrainingData& data;
  const Objective& objective;
  const TrainingContext& context;
  const std::optional<Checkpoint>& resumed_from;
  RunWriter& writer;
};

/// What a flow leaves beside the model's weights.
struct Outcome {
  HeldOut held_out;         ///< To calibrate by: from the model, or from others like it.
  Calibration calibration;  ///< Where those are too few.
  std::optional<Familiarity> familiarity;
  Observations observations;
  int64_t steps = 0;
  Throughput throughput;
  Tensor eval_outputs;                          ///< If the flow has them already.
  std::optional<double> cross_validated_score;  ///< Of a head on frozen features, within the training images.
  std::optional<Scores> cross_validation;       ///< Of the model itself, on all images.
  Diagnosis diagnosis;
};

/// Runs the loop a step at a time, and between steps logs, evaluates, saves and stops as the settings say. The
/// evaluation images are watched, and never used to choose anything.
class Training {
 public:
  /// `held_out` are training images to pass over; early stopping watches them. The references must outlive it.
  Training(const Run& run, Model& model, const Loader& loader, std::span<const Sample> held_out, History history = {});

  /// Until that share of the steps has been taken, or the run ends.
  void run_to(double share);
  bool finished() const;

  /// Of the latest weights, or their average.
  Tensor held_out_outputs() const;

  /// From now on those images are trained on as well.
  void release_held_out() { sampler_.hold_out({}); }

  /// The flow's own state, to be saved in every checkpoint beside the rest.
  void keep_in_checkpoints(Json values) { flow_state_ = std::move(values); }

  /// Runs to the end, and leaves the model with the weights to keep: the last, their average, or the best.
  Outcome finish();

 private:
  void take_step();
  double epochs_done() const;
  void log_figures();
  void end_epoch();
  Scores score(std::span<const Sample> samples) const;
  void save() const;
  void restore(const Checkpoint& saved);
  [[noreturn]] void stop() const;

  const Run* run_;
  const TrainSettings* settings_;
  Model* model_;
  const Loader* loader_;
  std::span<const Sample> held_out_;
  Sampler sampler_;
  TrainingLoop loop_;
  StepCount steps_;
  EarlyStopping early_stopping_;
  Observations observations_;
  std::string last_figures_;
  Json flow_state_ = Json::object();
};

/// The report's pictures of what the model sees, for the first few training images.
std::vector<TrainingView> training_views(const TrainingData& data,
                                         const std::function<Preview(std::span<const Sample>)>& preview);

/// Trains all the layers that the plan names, from pictures.
Outcome train_plainly(const Run& run, Model& model, ImageLoader& loader);

}  // namespace vit
