#pragma once

#include "base/stopwatch.h"
#include "checkpoint/tensor_file.h"
#include "engine/feed.h"
#include "engine/optimizer.h"

namespace vit {

/// Fewer could not tell two models apart, or give a temperature.
constexpr size_t kFewestHeldOut = 20;

/// What the stages of one run share.
struct Workshop {
  const Settings* settings;
  Runtime runtime;
  const Events* events;
  Feed* feed;
  Vit* model;
  RunRecord* record;
  Stopwatch clock;  ///< Since the command began.
  /// Writes a periodic checkpoint of the model with the trainer's state.
  std::function<void(int64_t step, const TensorFile& state)> save;
  /// What save() was last given in an earlier process, with the weights under "weights/". May be empty.
  TensorFile resume;
};

struct TrainingPlan {
  std::span<const Sample> train;
  std::span<const Sample> holdout;  ///< Those of `train` that are withheld, for early stopping and for the judge.
  std::span<const Sample> eval;     ///< Watched, and never used to choose anything.
  int64_t steps = 0;                ///< A time limit may shorten it.
  /// Turns the logits of `holdout` into a temperature, or into nothing for a failure. It is asked well before the end,
  /// so that those images can be trained on as well; after a failure, or with early stopping, at the end.
  std::function<std::optional<double>(const Tensor&)> judge;
};

/// Gradient descent on the parameters that require gradients. Every random draw is keyed by the step, so the step
/// number, the weights and the moments are all that resuming needs.
class Trainer {
 public:
  Trainer(Workshop& workshop, const TrainingPlan& plan);

  /// Leaves the model with the weights to keep: the last, their average, or the best on the held-out images.
  /// Returns the judge's answer, or 1 without held-out images.
  std::optional<double> run();

 private:
  void take_step();
  std::vector<Sample> examples_of_step();
  void accumulate(const Batch& batch, Range own, int64_t size);
  void accumulate_within_memory(const Batch& batch, Range own, int64_t size);
  bool ask_judge();
  [[noreturn]] void stop() const;
  Tensor totals_of_all() const;
  void fit_plan_to_time(double seconds_per_step);
  void log_step();
  void end_epoch();
  Scores score(std::span<const Sample> samples) const;
  void require_finite(const Tensor& value) const;
  void save() const;
  void restore(const TensorFile& state);
  void report_progress() const;
  bool finished() const;
  double elapsed() const { return seconds_before_ + shop_->clock.seconds(); }
  const Vit& kept_model() const { return average_ ? *average_ : *shop_->model; }

  Workshop* shop_;
  const TrainSettings* settings_;
  TrainingPlan plan_;
  int64_t steps_per_epoch_;
  int64_t micro_batch_;
  Optimizer optimizer_;
  std::unique_ptr<Vit> average_;
  std::vector<int64_t> order_;
  std::vector<bool> withheld_;  // For each of plan_.train.

  int64_t step_ = 0;
  int64_t total_steps_;
  bool plan_is_fixed_ = false;
  double seconds_before_ = 0;
  double seconds_on_data_ = 0;
  Tensor totals_;  // Since the last log line: loss, correct answers, images.
  std::string last_figures_;
  StateDict best_;
  std::pair<double, double> best_score_{-1, 0};  // Accuracy, then minus the loss.
  int64_t epochs_without_gain_ = 0;
  bool asked_early_ = false;
  bool judged_ = false;
  double temperature_ = 1;
};

}  // namespace vit
