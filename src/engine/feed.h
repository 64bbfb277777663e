#pragma once

#include <span>

#include "base/parallel.h"
#include "data/image_cache.h"
#include "engine/device_images.h"
#include "engine/events.h"
#include "engine/runtime.h"
#include "model/vit.h"

namespace vit {

/// Examples of one step. With mixup or CutMix, `share` of each target is its label and the rest its partner's.
struct Batch {
  Tensor inputs;  ///< Images, or the tokens that leave the frozen blocks.
  Tensor labels;
  Tensor partner_labels;
  double share = 1;
};

/// The order in which one epoch visits the samples.
std::vector<int64_t> epoch_order(std::span<const Sample> samples, const TrainSettings& settings, int64_t epoch);

/// Gives a run's model its inputs, from cached images or from cached activations.
class Feed {
 public:
  Feed(const Settings& settings, const Runtime& runtime, ImageCache& images);

  /// From now on the first `blocks` blocks count as fixed: features() keeps their output, and batches start there.
  void reuse_blocks(int64_t blocks) { reused_blocks_ = blocks; }

  /// For how many images that output can be kept, and how many of an image's tokens a batch then has.
  int64_t room_for_activations() const;
  int64_t tokens_in_view() const;

  /// Keeps these images on the device and augments them there, if it has room for them and can.
  void move_to_device(std::span<const Sample> samples);

  /// `part` of a step's examples. They are the same in whatever parts they are asked for.
  Batch batch(const Vit& model, std::span<const Sample> examples, Range part, int64_t step, double epochs_left) const;

  /// A few images as the model gets them: for `training`, as in its first step.
  std::vector<TrainingView> views(std::span<const Sample> samples, const std::vector<std::string>& classes,
                                  bool training) const;

  /// Logits for rows of Batch::inputs.
  Tensor forward(const Vit& model, const Tensor& inputs, const ops::Pass& pass) const;

  /// A run's processes share these two out, and all get every row.
  Tensor features(const Vit& model, std::span<const Sample> samples, StageProgress& progress);
  Tensor logits(const Vit& model, std::span<const Sample> samples) const;

 private:
  Tensor images_of(std::span<const Sample> samples) const;
  Tensor frozen_tokens(const Vit& model, const Sample& sample) const;
  Tensor token_views(const Vit& model, std::span<const Sample> examples, Range part, int64_t step) const;
  at::ScalarType stored_type() const;
  Mix mix_of(const AugmentSettings& varied, int64_t step) const;
  Random random_for(int64_t step, int64_t example) const;
  Tensor augmented(std::span<const Sample> examples, Range part, const AugmentSettings& varied, int64_t step) const;

  const Settings* settings_;
  Runtime runtime_;
  ImageCache* images_;
  Preprocessor plain_;
  Preprocessor for_augmentation_;
  int64_t reused_blocks_ = 0;
  std::unordered_map<uint64_t, Tensor> activations_;  // By image hash: [tokens, width].
  std::optional<DeviceImages> on_device_;
};

}  // namespace vit
