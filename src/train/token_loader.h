#pragma once

#include "train/frozen_blocks.h"

namespace vit {

/// Batches of the tokens that leave the frozen blocks, so that those run once and not in every epoch.
class TokenLoader : public Loader {
 public:
  /// The references must outlive it.
  TokenLoader(const FrozenBlocks& frozen, int64_t patches_in_view, const TrainSettings& settings)
      : frozen_(&frozen), patches_in_view_(patches_in_view), settings_(&settings) {}

  Batch batch(std::span<const Sample> examples, Range part, int64_t step, double epochs_left) const override;
  Preview preview(std::span<const Sample> examples) const override;
  Tensor rows(const Model& model, std::span<const Sample> samples, Stage stage) const override;

 private:
  std::vector<int64_t> patches_in_view(int64_t step, int64_t example) const;

  const FrozenBlocks* frozen_;
  int64_t patches_in_view_;
  const TrainSettings* settings_;
};

}  // namespace vit
