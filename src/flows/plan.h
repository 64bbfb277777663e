#pragma once

#include "model/layout.h"
#include "runtime/machine.h"
#include "task/task.h"
#include "train/cross_validation.h"

// What the settings leave to `auto` is chosen here, before the work that it governs; only the image size and depth of
// an adaptation need evidence first, which ladder.h gathers. Every tuned constant stands with its reason.

namespace vit {

/// Patches along a side: what most ViTs are trained with, and what the adaptation's budget counts in.
constexpr int64_t kUsualGrid = 16;

/// So many classes are alike, and are told apart by fine detail.
constexpr int64_t kManyOutputs = 25;

/// Fewer could not tell two models apart, or calibrate one.
constexpr size_t kFewestHeldOut = 20;

/// Of the last block's steps: late enough to show what it gains, and early enough to learn the held-out images too.
constexpr double kValidateAt = 0.6;

/// A fine-tune gains little more from further epochs.
constexpr int64_t kMostFineTuneEpochs = 20;

/// Times the model on this machine. It is called only under a time limit.
using MeasureSeconds = std::function<double()>;

/// Settles the range and the background, where the usual ones would hide what a sample of the images shows.
PixelReading plan_reading(PixelReading reading, std::span<const Sample> samples, const Log& log);

/// The chance of a flip for `augment.flip: auto`.
double plan_flip(const PixelReading& reading, std::span<const Sample> samples, const Task& task, const Log& log);

struct InputPlan {
  Settings settings;
  /// For an adaptation: the image sizes to choose from, rising. With several, `image_size` is still `auto`.
  std::vector<Size> sizes;
  double aspect = 1;  ///< Of those: width over height.

  /// In that aspect, with about as many patches as a square has with `grid` along its side.
  Size size_of_grid(int64_t grid) const;
  /// The other way.
  int64_t grid_of_size(Size size) const;
};

/// Settles `resize`, `adapt.survey_size` and, unless evidence will, `image_size`: from the number of images and the
/// shapes of a few. `trained_grid` is the largest that the model's positions were trained for.
InputPlan plan_input(Settings settings, std::span<const Sample> samples, int64_t outputs, int64_t trained_grid,
                     const MeasureSeconds& seconds_per_patch);

/// Whether thresholds or intervals are to be set, which takes more held-out predictions than a temperature does.
bool needs_predictions(const Settings& settings);

/// After a fine-tune, so many of the training images show what is familiar.
constexpr int64_t kTypicalImages = 500;

bool leaves_little_to_gain(const HeadChoice& choice, const Settings& settings);

/// Whether the settings let the head take in the last block.
bool trains_last_block(const Settings& settings);
/// How that block is trained, and how many of an image's patches each step shows it.
TrainSettings plan_head(const Settings& settings);
int64_t patches_for_head(const Settings& settings);
/// Settles `adapt.patch_share` and `adapt.head_epochs`.
void plan_views(Settings& settings, int64_t outputs);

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

/// Of the training images; less than 1 if the time limit does not allow one pass over them.
double plan_train_share(const Settings& settings, const Situation& situation);

/// How a fine-tune reuses what its frozen blocks give.
struct TokenReuse {
  int64_t blocks = 0;       ///< The frozen ones; 0 for no reuse.
  int64_t kept_images = 0;  ///< The others go through those blocks again each time.
  int64_t patches_in_view = 0;
};

/// When the last blocks are trained after the head, with `adapt.enabled`.
enum class FineTune : uint8_t { never, where_it_can_gain, always };

/// How a run trains. It is made once, and never changes.
struct Plan {
  /// What the run saves, and must keep when it resumes. `epochs` and `micro_batch` are still `auto` there, because they
  /// follow the time and the machine; the fields below have their values. So is `adapt.blocks`, with no fine-tune.
  Settings settings;
  double epochs = 0;  ///< At most; a time limit may shorten the schedule.
  int64_t micro_batch = 0;
  int64_t first_trained_layer = 0;
  /// What is left to do after the last step costs as much as training on so many images.
  double closing_cost = 0;
  FineTune fine_tune = FineTune::never;
  TokenReuse reuse;

  int64_t steps(int64_t steps_per_epoch) const {
    return static_cast<int64_t>(epochs * static_cast<double>(steps_per_epoch));
  }
};

/// `settings` have been through plan_input.
Plan plan_training(Settings settings, const Situation& situation);

}  // namespace vit
