#pragma once

#include "train/objective.h"

namespace vit {

/// int64 [samples], for the multiclass task.
Tensor classes_of(std::span<const Sample> samples);

/// Multinomial logistic regression with an L2 penalty.
class LogisticRegression {
 public:
  /// `features` are [samples, width], and `weights` [samples] say how much each counts.
  LogisticRegression(const Tensor& features, const Tensor& labels, int64_t classes, const Tensor& weights);

  /// Starts from the last solution, so falling penalties are quick.
  void solve(double penalty);
  LinearHead head() const;

 private:
  Tensor mean_;                  // [width]
  Tensor rotation_;              // [width, width]: whitens, then turns onto the principal axes.
  Tensor variances_;             // [width + 1], along those axes; the last is the bias's.
  std::vector<Tensor> inputs_;   // Chunks of [samples, width + 1].
  std::vector<Tensor> labels_;   // Chunks of [samples, 1].
  std::vector<Tensor> weights_;  // Likewise.
  Tensor solution_;              // [classes, width + 1]
};

/// For `labels`, so that each class weighs as much as it does among `all_labels`, or with `balance` the same.
Tensor class_weights(const Tensor& labels, const Tensor& all_labels, bool balance);

LinearHead fit_logistic_regression(const Tensor& features, const Tensor& labels, int64_t classes, bool balance,
                                   double penalty);

/// Cross-entropy. Targets are smoothed by one image's worth, so that a set with no mistakes does not claim certainty.
double calibration_loss(const Tensor& logits, const Tensor& labels, double temperature);

/// The temperature under which `labels` are likeliest.
double fit_temperature(const Tensor& logits, const Tensor& labels);

}  // namespace vit
