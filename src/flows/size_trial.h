#pragma once

#include "flows/head.h"

namespace vit {

/// A mean over the training images, from a sample of them.
struct Estimate {
  double mean = 0;
  double standard_error = 0;
};

/// Tells from a few images what another image size would gain. Heads that were fitted at the survey's size, without
/// those images, read their features at both sizes. Images that are in doubt are tried more often, and count for less,
/// since an image that is plainly right at one size seldom changes at the next.
class SizeTrial {
 public:
  /// Both must outlive it.
  SizeTrial(const Problem& problem, const Probed& surveyed);

  /// Of all the training images, out of fold.
  double survey_error() const;

  bool weighs_rare_classes() const;

  /// How much lower the error would be, by the first `count` images of the sample.
  Estimate gain_of(Candidate& other, int64_t count) const;

 private:
  Tensor errors_of(const Tensor& features, const Tensor& rows) const;

  const Problem* problem_;
  const Probed* surveyed_;
  Tensor targets_;
  Calibration calibration_;
  Tensor importance_;  // [samples], as is the next.
  Tensor folds_;
  std::vector<LinearHead> heads_;
  Tensor errors_;  // [samples], as are the next.
  Tensor interest_;
  Tensor priorities_;
};

}  // namespace vit
