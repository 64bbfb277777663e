#pragma once

#include "flows/training.h"
#include "train/token_loader.h"

namespace vit {

/// What the backbone makes of a run's images.
struct FrozenPass {
  std::vector<Sample> samples;  ///< With their bursts, by hash: the training images, and any that the run set aside.
  Tensor features;              ///< [samples, width]
  Throughput throughput;

  /// `part` has some of the samples.
  Tensor features_of(std::span<const Sample> part) const;
};

/// Features show bursts that pixels do not, so a run that splits its own data does so again here, unless it resumes.
/// `data` is the run's.
FrozenPass run_frozen_pass(const Run& run, TrainingData& data, TokenLoader& tokens);

}  // namespace vit
