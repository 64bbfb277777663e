#pragma once

#include "train/image_loader.h"

namespace vit {

/// How a fine-tune reuses what its frozen blocks give.
struct TokenReuse {
  int64_t blocks = 0;       ///< The frozen ones; 0 for no reuse.
  int64_t kept_images = 0;  ///< The others go through those blocks again each time.
  int64_t patches_in_view = 0;
};

/// Batches of the tokens that leave the frozen blocks, so that those run once and not in every epoch.
class TokenLoader : public Loader {
 public:
  /// All but `reuse` must outlive it, and the model's frozen blocks must not change.
  TokenLoader(const Model& model, const ImageLoader& images, TokenReuse reuse, const TrainSettings& settings,
              const TrainingContext& context);

  /// The frozen pass: [samples, features], on the CPU. It keeps the tokens on the way.
  Tensor extract_features(std::span<const Sample> samples, StageProgress& progress);

  Batch batch(std::span<const Sample> examples, Range part, int64_t step, double epochs_left) const override;
  Preview preview(std::span<const Sample> examples) const override;
  Tensor outputs(const Model& model, std::span<const Sample> samples) const override;

 private:
  at::ScalarType stored_type() const;
  Tokens<Tensor> through_frozen_blocks(std::span<const Image> images) const;
  Tensor tokens_of(const Sample& sample) const;
  std::vector<int64_t> patches_in_view(int64_t step, int64_t example) const;

  const Model* model_;
  const ImageLoader* images_;
  TokenReuse reuse_;
  const TrainSettings* settings_;
  const TrainingContext* context_;
  std::unordered_map<uint64_t, Tensor> kept_;  // By image hash: [tokens, width].
};

}  // namespace vit
