#pragma once

#include "train/objective.h"

// Judges logistic regressions on features [samples, width] by samples that they were not fitted to. Folds hold whole
// bursts.

namespace vit {

/// The penalty and the temperature with the best out-of-fold likelihood. `poll` is called between fits.
HeadChoice choose_logistic_regression(const Tensor& features, std::span<const Sample> samples, int64_t classes,
                                      const TrainSettings& settings, const std::function<void()>& poll);

/// For a score to report: each fold gets the penalty that did best on the other folds.
CrossValidation cross_validate_logistic_regression(const Tensor& features, std::span<const Sample> samples,
                                                   int64_t classes, const TrainSettings& settings);

/// [samples, classes], each row from heads that never saw that sample; uniform where they never saw its class either.
/// Undefined if there are too few samples.
Tensor probabilities_despite_wrong_labels(const Tensor& features, std::span<const Sample> samples, int64_t classes);

}  // namespace vit
