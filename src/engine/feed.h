#pragma once

#include <span>

#include "data/image_cache.h"
#include "engine/events.h"
#include "engine/runtime.h"
#include "model/vit.h"

namespace vit {

/// One step's examples. With mixup or CutMix, `share` of each target is its label and the rest its partner's.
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

  Batch batch(const Vit& model, std::span<const Sample> samples, std::span<const int64_t> indices, int64_t step) const;

  /// Logits for rows of Batch::inputs.
  Tensor forward(const Vit& model, const Tensor& inputs, const ops::Pass& pass) const;

  Tensor features(const Vit& model, std::span<const Sample> samples, StageProgress& progress);
  Tensor logits(const Vit& model, std::span<const Sample> samples) const;

 private:
  Tensor images_of(const Vit& model, std::span<const Sample> samples) const;
  Tensor frozen_tokens(const Vit& model, std::span<const Sample> samples) const;
  Tensor stored(const Tensor& tokens) const;
  Tensor augmented(std::span<const Sample> samples, int64_t step, double& share) const;

  const Settings* settings_;
  Runtime runtime_;
  ImageCache* images_;
  Preprocessor plain_;
  Preprocessor for_augmentation_;
  int64_t reused_blocks_ = 0;
  std::unordered_map<uint64_t, Tensor> activations_;  // By image hash: [tokens, width].
};

}  // namespace vit
