#pragma once

#include "train/objective.h"

namespace vit {

/// outputs = features * weight^T + bias.
struct LinearHead {
  Tensor weight;
  Tensor bias;

  Tensor outputs(const Tensor& features) const;
};

/// Samples as a linear head sees them. All have a first axis over the samples.
struct Examples {
  Examples(const Objective& objective, Tensor all_features, std::span<const Sample> samples);
  /// Some rows of `all`.
  Examples(const Examples& all, const Tensor& rows);

  Tensor features;
  Tensor targets;
  Tensor strata;
};

/// Fits a linear head by the objective's loss, with an L2 penalty: for classes, a logistic regression.
class LinearFit {
 public:
  /// `weights` [samples] say how much each counts. The objective must outlive it.
  LinearFit(const Objective& objective, const Examples& examples, const Tensor& weights);

  /// Starts from the last solution, so falling penalties are quick.
  void solve(double penalty);
  LinearHead head() const;

 private:
  const Objective* objective_;
  Tensor mean_;                  // [width]
  Tensor rotation_;              // [width, width]: whitens, then turns onto the principal axes.
  Tensor variances_;             // [width + 1], along those axes; the last is the bias's.
  std::vector<Tensor> inputs_;   // Chunks of [samples, width + 1].
  std::vector<Tensor> targets_;  // In the same chunks.
  std::vector<Tensor> weights_;  // Chunks of [samples, 1].
  Tensor solution_;              // [outputs, width + 1]
};

/// For `strata`, so that each weighs as much as it does among `all_strata`, or with `balance` the same.
Tensor stratum_weights(const Tensor& strata, const Tensor& all_strata, bool balance);

LinearHead fit_linear_head(const Objective& objective, const Examples& examples, bool balance, double penalty);

}  // namespace vit
