#include "flows/plan.h"

#include <bit>
#include <cmath>

#include "train/frozen_blocks.h"

namespace vit {
namespace {

/// With `epochs: auto` and no adaptation, the time limit ends the run long before this.
constexpr int64_t kUnboundedEpochs = 10'000;

/// Per thread. More tokens would push a layer's activations out of the last cache, and fewer would not repay reading
/// the weights and writing their gradients.
constexpr int64_t kMicroBatchBytes = int64_t{128} << 20;
constexpr int64_t kMicroBatchTokens = 4096;

/// A GPU's budget: enough to fine-tune every block for the most epochs that still gain.
constexpr double kPassesOnGpu = 60;

/// A trained block costs its forward pass and twice that backward.
constexpr double kTrainingCost = 3;
/// Of a training step: a forward pass is a third of one, and it must read the images too.
constexpr double kScoringCost = 0.4;
/// A last block that serves the class token alone costs about a tenth of another.
constexpr double kLastBlockSaving = 0.9;
/// More blocks are tuned only while each still gets this many epochs.
constexpr double kEpochsWanted = 3.5;
/// With this budget in passes, half a pass is left for the last block, which is worth a try even for few epochs.
constexpr double kPassesForOneBlock = 1.5;
/// With fewer images in a class, the last block alone does as well as several, in a fraction of their time.
constexpr int64_t kImagesForMoreBlocks = 100;
/// Given epochs and no budget, one in so many blocks is tuned.
constexpr int64_t kPartOfBlocks = 3;
/// With fewer patches in a view, too many views would miss what the class depends on.
constexpr int64_t kFewestPatches = 64;
/// The rest of a time limit is left for fitting the head, or for writing the model.
constexpr double kShareForPasses = 0.9;
/// However short the time, so many of the images are trained on.
constexpr double kLeastTrainShare = 0.02;

/// A large set has steps to spare, and is not learned by heart once its augmentation fades.
void fit_to_set_size(int64_t images, Settings& settings) {
  if (settings.train.batch_size == kAuto)
    settings.train.batch_size = std::bit_floor(static_cast<uint32_t>(std::clamp(std::sqrt(images), 32.0, 256.0)));
  if (settings.augment.fade_epochs == kAuto) settings.augment.fade_epochs = std::min<int64_t>(10, images / 5000);
}

int64_t choose_micro_batch(const Settings& settings, int64_t trained_blocks, const Machine& machine) {
  if (settings.train.micro_batch != kAuto) return *settings.train.micro_batch;
  if (machine.gpu) return *settings.train.batch_size;
  const ModelSettings& s = settings.model;
  const int64_t tokens = layout_of(s).tokens();
  const int64_t bytes_per_token =
      8 * s.embed_dim + bytes_of(machine.precision) * (4 * s.embed_dim + s.hidden_dim() + s.num_heads * tokens);
  const int64_t whole_blocks = trained_blocks - (s.pool == Pool::class_token ? 1 : 0);
  const int64_t most_tokens =
      std::min(kMicroBatchTokens, kMicroBatchBytes / std::max<int64_t>(1, whole_blocks * bytes_per_token));
  return machine.threads * std::max<int64_t>(1, most_tokens / tokens);
}

double passes_in_time_left(const Settings& settings, const Situation& situation) {
  const double seconds_left = settings.train.time_limit.value - situation.seconds_so_far;
  const double affordable_images = kShareForPasses * seconds_left / situation.seconds_per_image();
  return (affordable_images - static_cast<double>(situation.eval_images)) / static_cast<double>(situation.train_images);
}

/// What a fine-tune can afford, counted in frozen passes over the training images.
class Budget {
 public:
  Budget(const Settings& settings, const Situation& situation)
      : settings_(&settings), layout_(layout_of(settings.model)), images_(situation.train_images) {
    room_ = room_for_tokens(settings, situation.machine) / token_bytes(settings.model, situation.machine.precision);
    // Pixels beyond the usual come out of the budget.
    passes_ = settings.adapt.passes * std::min(1.0, share_of(kUsualGrid * kUsualGrid, layout_.patches));
    if (settings.train.time_limit.value > 0 && !situation.resuming) passes_ = passes_in_time_left(settings, situation);
  }

  double passes() const { return passes_; }

  /// Of fine-tuning so many blocks, after the one frozen pass.
  double epochs_for(int64_t blocks) const { return std::max(0.0, passes_ - 1) / epoch_cost(blocks); }
  bool allows_enough_epochs(int64_t blocks) const { return kEpochsWanted * epoch_cost(blocks) <= passes_ - 1 + 1e-9; }

  TokenReuse reuse_for(int64_t blocks) const {
    const int64_t frozen = settings_->model.depth - blocks;
    if (!settings_->adapt.reuse_activations || frozen == 0) return {};
    const auto wanted = static_cast<int64_t>(settings_->adapt.patch_share * static_cast<double>(layout_.patches));
    return {frozen, room_, std::min(layout_.patches, std::max(wanted, kFewestPatches))};
  }

  double epoch_cost(int64_t blocks) const {
    const double saved = settings_->model.pool == Pool::class_token ? kLastBlockSaving : 0;
    const double trained =
        (static_cast<double>(blocks) - saved) / (static_cast<double>(settings_->model.depth) - saved);
    const TokenReuse reuse = reuse_for(blocks);
    if (reuse.blocks == 0) return kTrainingCost * trained + 1 - trained;
    const double seen = share_of(layout_.leading + reuse.patches_in_view, layout_.tokens());
    const double kept = std::min(1.0, share_of(room_, images_));
    return kTrainingCost * trained * seen + (1 - trained) * (1 - kept);
  }

 private:
  const Settings* settings_;
  Layout layout_;
  int64_t images_;
  int64_t room_;  // For so many images' tokens.
  double passes_;
};

bool has_budget(const Settings& settings) { return settings.adapt.passes > 1; }

int64_t choose_blocks(const Settings& settings, const Budget& budget, const Situation& situation) {
  if (settings.adapt.blocks != kAuto) return *settings.adapt.blocks;
  if (settings.train.freeze_blocks > 0) return settings.model.depth - settings.train.freeze_blocks;

  const bool asked_for = settings.train.epochs != kAuto;
  const bool affordable = budget.allows_enough_epochs(1) || budget.passes() >= kPassesForOneBlock;
  if (!asked_for && !affordable) return 0;

  const bool has_time_to_fill = settings.train.time_limit.value > 0;
  if (!has_time_to_fill && !has_budget(settings)) return ceil_div(settings.model.depth, kPartOfBlocks);
  const bool has_large_classes = situation.train_images >= kImagesForMoreBlocks * situation.outputs;
  if (!has_time_to_fill && !has_large_classes) return 1;

  int64_t blocks = 1;
  while (blocks < settings.model.depth && budget.allows_enough_epochs(blocks + 1)) ++blocks;
  return blocks;
}

double choose_fine_tune_epochs(const Settings& settings, const Budget& budget) {
  if (settings.train.epochs != kAuto) return static_cast<double>(*settings.train.epochs);
  if (settings.train.time_limit.value > 0) return kMostFineTuneEpochs;
  if (!has_budget(settings)) return kEpochsWanted;  // Its blocks were given.
  return std::min<double>(kMostFineTuneEpochs, budget.epochs_for(*settings.adapt.blocks));
}

FineTune choose_fine_tune(const Settings& settings, int64_t blocks, bool resuming) {
  if (blocks == 0 || settings.train.epochs == 0) return FineTune::never;
  const bool decided_already = settings.train.epochs != kAuto || resuming;
  return decided_already ? FineTune::always : FineTune::where_it_can_gain;
}

}  // namespace

bool leaves_little_to_gain(const HeadChoice& choice, const Settings& settings) {
  // A number can always come nearer.
  return settings.data.task != TaskKind::regression && choice.score && choice.worst_score >= settings.adapt.good_enough;
}

bool needs_predictions(const Settings& settings) {
  return settings.data.task != TaskKind::multiclass || !settings.train.recall.empty();
}

bool trains_last_block(const Settings& settings) {
  const bool all_frozen = settings.adapt.blocks == 0 || settings.train.freeze_blocks >= settings.model.depth;
  return settings.adapt.head_epochs != 0 && settings.train.epochs != 0 && !all_frozen;
}

/// The optimum is flat: half or twice any of these changes the score by less than chance does.
TrainSettings plan_head(const Settings& settings) {
  return {.epochs = settings.adapt.head_epochs,
          .batch_size = 32,
          .lr = settings.adapt.head_lr,
          .schedule = ScheduleKind::linear,
          .warmup = 0.15,
          .weight_decay = 0.01,
          .clip_norm = 1,
          .label_smoothing = 0.1,
          .layer_decay = 0.3,
          .balance_classes = settings.train.balance_classes,
          .seed = settings.train.seed};
}

int64_t patches_for_head(const Settings& settings) {
  return std::max(1LL,
                  std::llround(settings.adapt.patch_share * static_cast<double>(layout_of(settings.model).patches)));
}

/// Where classes are few, one may hang on a spot that a view would miss. Many alike ones are learned by heart from
/// whole pictures, and from views they go on gaining for longer.
void plan_views(Settings& settings, int64_t outputs) {
  const bool many_classes = settings.data.task == TaskKind::multiclass && outputs >= kManyOutputs;
  AdaptSettings& adapt = settings.adapt;
  if (adapt.patch_share == 0) adapt.patch_share = many_classes ? 0.4 : 1;
  if (adapt.head_epochs == kAuto) adapt.head_epochs = many_classes ? 18 : 6;
}

double plan_train_share(const Settings& settings, const Situation& situation) {
  if (settings.train.time_limit.value == 0 || situation.resuming) return 1;
  return std::clamp(passes_in_time_left(settings, situation), kLeastTrainShare, 1.0);
}

Plan plan_training(Settings settings, const Situation& situation) {
  fit_to_set_size(situation.train_images, settings);
  Plan plan{.epochs = static_cast<double>(settings.train.epochs.value_or(kUnboundedEpochs)),
            .closing_cost = kScoringCost * static_cast<double>(situation.eval_images)};
  int64_t frozen_blocks = settings.train.freeze_blocks;
  if (settings.adapt.enabled) {
    if (settings.adapt.passes == 0) settings.adapt.passes = situation.machine.gpu ? kPassesOnGpu : 1;
    const Budget budget(settings, situation);
    const int64_t blocks = choose_blocks(settings, budget, situation);
    frozen_blocks = settings.model.depth - blocks;
    plan.fine_tune = choose_fine_tune(settings, blocks, situation.resuming);
    if (plan.fine_tune != FineTune::never) {
      settings.adapt.blocks = blocks;
      const double held_out = settings.train.holdout_fraction * static_cast<double>(situation.train_images);
      const auto typical = static_cast<double>(std::min(kTypicalImages, situation.train_images));
      // Only the evaluation images have to go through the frozen blocks.
      plan.closing_cost =
          static_cast<double>(situation.eval_images) / budget.epoch_cost(blocks) + kScoringCost * (held_out + typical);
      plan.epochs = choose_fine_tune_epochs(settings, budget);
      plan.reuse = budget.reuse_for(*settings.adapt.blocks);
    }
  }
  plan.first_trained_layer = frozen_blocks == 0 ? 0 : frozen_blocks + 1;  // The embedding goes with the first block.
  plan.micro_batch = choose_micro_batch(settings, settings.model.depth - frozen_blocks, situation.machine);
  plan.settings = std::move(settings);
  return plan;
}

}  // namespace vit
