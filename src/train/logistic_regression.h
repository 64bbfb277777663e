#pragma once

#include "train/objective.h"

namespace vit {

/// int64 [samples], for the multiclass task.
Tensor classes_of(std::span<const Sample> samples);

/// Multinomial logistic regression with an L2 penalty, on features [samples, width]. `balance` gives every class the
/// same total weight.
LinearHead fit_logistic_regression(const Tensor& features, const Tensor& labels, int64_t classes, bool balance,
                                   double penalty);

/// The penalty and the temperature with the best out-of-fold likelihood. `poll` is called between fits.
HeadChoice cross_validate_head(const Tensor& features, std::span<const Sample> samples, int64_t classes,
                               const TrainSettings& settings, const std::function<void()>& poll);

/// [samples, classes], each row from heads that never saw that sample; uniform where they never saw its class either.
/// Undefined if there are too few samples.
Tensor probabilities_despite_wrong_labels(const Tensor& features, std::span<const Sample> samples, int64_t classes);

/// The temperature under which `labels` are likeliest.
double fit_temperature(const Tensor& logits, const Tensor& labels);

}  // namespace vit
