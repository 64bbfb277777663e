#pragma once

#include <optional>
#include <span>

#include "data/dataset.h"
#include "model/vit.h"

namespace vit {

/// logits = features * weight^T + bias.
struct Head {
  Tensor weight;
  Tensor bias;

  Tensor logits(const Tensor& features) const;
};

struct HeadChoice {
  double penalty = 0;
  double temperature = 1;
  std::optional<double> accuracy;  ///< Out of fold; nothing if there were too few images to tell.
};

/// Multinomial logistic regression with an L2 penalty, on features [samples, width]. `balance` gives every class the
/// same total weight.
Head fit_head(const Tensor& features, const Tensor& labels, int64_t classes, bool balance, double penalty);

/// The penalty and the temperature with the best out-of-fold likelihood. `poll` is called between fits.
HeadChoice cross_validate_head(const Tensor& features, std::span<const Sample> samples, int64_t classes,
                               const TrainSettings& settings, const std::function<void()>& poll);

/// [samples, classes], each row from heads that never saw that sample; uniform where they never saw its class either.
/// Undefined if there are too few samples.
Tensor probabilities_despite_wrong_labels(const Tensor& features, std::span<const Sample> samples, int64_t classes);

/// The temperature under which `labels` are likeliest.
double fit_temperature(const Tensor& logits, const Tensor& labels);

}  // namespace vit
