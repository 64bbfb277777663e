#pragma once

#include "train/linear_fit.h"

// Judges linear heads on features [samples, width] by samples that they were not fitted to. Folds hold whole bursts.

namespace vit {

/// What cross-validation says of a linear head.
struct HeadChoice {
  double penalty = 0;
  double temperature = 1;
  std::optional<double> score;  ///< The objective's figure, out of fold; nothing if there were too few images to tell.
  double worst_score = 0;       ///< That or the same with every stratum counting alike, whichever is lower.
};

/// Samples, with outputs [samples, outputs] from models that never saw them.
struct HeldOut {
  std::vector<Sample> samples;
  Tensor outputs;
};

/// The penalty with the best out-of-fold likelihood, and the outputs that it gave. `poll` is called between fits.
std::pair<HeadChoice, HeldOut> choose_linear_head(const Objective& objective, const Tensor& features,
                                                  std::span<const Sample> samples, const TrainSettings& settings,
                                                  const std::function<void()>& poll);

/// On the same folds, of heads with that penalty that learn from half as many samples.
HeadChoice linear_head_from_half(const Objective& objective, const Tensor& features, std::span<const Sample> samples,
                                 const TrainSettings& settings, double penalty);

/// For an accuracy to report: each fold gets the penalty and the temperature that did best on the other folds.
HeldOut cross_validate_classes(const Objective& objective, const Tensor& features, std::span<const Sample> samples,
                               const TrainSettings& settings);

/// [samples, classes], each row from heads that never saw that sample; uniform where they never saw its class either.
/// Undefined if there are too few samples.
Tensor probabilities_despite_wrong_labels(const Objective& objective, const Tensor& features,
                                          std::span<const Sample> samples);

}  // namespace vit
