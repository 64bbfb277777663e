#pragma once

#include "task/task.h"
#include "train/token_loader.h"

// Every choice that the settings leave to `auto` is made here, before the work that it governs, and every tuned
// constant of those choices stands in one of the plan*.cpp with its reason.

namespace vit {

/// Patches along a side: what most ViTs are trained with, and what the adaptation's budget counts in.
constexpr int64_t kUsualGrid = 16;

/// Fewer could not tell two models apart, or calibrate one.
constexpr size_t kFewestHeldOut = 20;

/// Of a fine-tune's steps: late enough to show what it gains, and early enough to learn the held-out images too.
constexpr double kValidateAt = 0.6;

/// A fine-tune gains little more from further epochs.
constexpr int64_t kMostFineTuneEpochs = 20;

/// Times the model on this machine. It is called only under a time limit.
using MeasureSeconds = std::function<double()>;

/// Settles the range and the background, where the usual ones would hide what a sample of the images shows.
PixelReading plan_reading(PixelReading reading, std::span<const Sample> samples, const Log& log);

/// The chance of a flip for `augment.flip: auto`.
double plan_flip(const PixelReading& reading, std::span<const Sample> samples, const Task& task, const Log& log);

/// Settles `image_size: auto` and `resize: auto`, from the number of images and the shapes of a few. `trained_grid` is
/// the largest that the model's positions were trained for.
Settings plan_input(Settings settings, std::span<const Sample> samples, int64_t trained_grid,
                    const MeasureSeconds& seconds_per_patch);

/// What a plan is made for.
struct Situation {
  int64_t train_images = 0;
  int64_t eval_images = 0;
  int64_t outputs = 0;
  Machine machine;
  bool resuming = false;
  double seconds_so_far = 0;
  MeasureSeconds seconds_per_image;
};

/// When the last blocks are trained after the head, with `adapt.enabled`.
enum class FineTune : uint8_t { never, where_it_can_gain, always };

/// How a run trains. It is made once, and never changes.
struct Plan {
  /// What the run saves, and must keep when it resumes. Only `epochs` and `micro_batch` are still `auto` there, because
  /// they follow the time and the machine; the fields below have their values.
  Settings settings;
  double epochs = 0;  ///< At most; a time limit may shorten the schedule.
  int64_t micro_batch = 0;
  int64_t first_trained_layer = 0;
  double train_share = 1;  ///< Of the training images; less if the time limit does not allow one pass over them.
  /// What scoring an evaluation image at the end costs, as a share of training on one.
  double scoring_cost = 0;
  FineTune fine_tune = FineTune::never;
  TokenReuse reuse;

  int64_t steps(int64_t steps_per_epoch) const {
    return static_cast<int64_t>(epochs * static_cast<double>(steps_per_epoch));
  }
};

/// `settings` have been through plan_input.
Plan plan_training(Settings settings, const Situation& situation);

}  // namespace vit
