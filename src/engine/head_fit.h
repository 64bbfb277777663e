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

/// Multinomial logistic regression with an L2 penalty, on fixed features.
class HeadFitter {
 public:
  /// `features` is [samples, width]. `balance` gives every class the same total weight.
  HeadFitter(const Tensor& features, std::span<const Sample> samples, int64_t classes, bool balance);

  /// The penalty and the temperature with the best out-of-fold likelihood. `poll` is called between fits.
  HeadChoice cross_validate(int64_t seed, const std::function<void()>& poll);

  /// On these rows, or on all.
  Head fit(double penalty, const Tensor& rows = {}) const;

 private:
  /// Improves `solution`, [classes, width + 1] in the rotated space, in place.
  void solve(const Tensor& rows, double penalty, const Tensor& solution) const;

  std::span<const Sample> samples_;
  int64_t classes_;
  Tensor labels_;
  Tensor weights_;    // [samples]
  Tensor mean_;       // [width]
  Tensor rotation_;   // [width, width]: standardises, then turns onto the principal axes.
  Tensor variances_;  // [width + 1], along those axes; the last is the bias's.
  Tensor inputs_;     // [samples, width + 1]
  Tensor start_;
};

/// The temperature under which `labels` are likeliest.
double fit_temperature(const Tensor& logits, const Tensor& labels);

}  // namespace vit
