#include "train/logistic_regression.h"

#include <ATen/ATen.h>
#include <torch/optim/lbfgs.h>

#include "metrics/class_scorer.h"

namespace vit {
namespace {

constexpr int64_t kIterations = 30;
constexpr int64_t kChunkRows = 8192;
/// Added to every within-class variance, as a share of their mean, because the small ones are poorly estimated.
constexpr double kShrinkage = 0.5;

Tensor covariance_of(const Tensor& centred) { return at::mm(centred.t(), centred) / centred.size(0); }

/// [width, width]: shrinks the directions along which images of one class differ, such as background and lighting. The
/// penalty then bears hardest on those, and the head carries over better to photos taken elsewhere.
Tensor within_class_whitening(const Tensor& centred, const Tensor& labels, int64_t classes) {
  const Tensor spread = centred.square().mean(0);
  const Tensor scale = (spread + 1e-3 * spread.mean() + 1e-12).rsqrt();
  const Tensor means = at::zeros({classes, centred.size(1)}).index_add_(0, labels, centred) /
                       at::bincount(labels, {}, classes).clamp_min(1).unsqueeze(1);
  const auto [variances, axes] = at::linalg_eigh(covariance_of((centred - means.index_select(0, labels)) * scale));
  return scale.unsqueeze(1) * axes * (variances.clamp_min(0) + kShrinkage * variances.mean() + 1e-3).rsqrt();
}

}  // namespace

LogisticRegression::LogisticRegression(const Tensor& features, const Tensor& labels, int64_t classes,
                                       const Tensor& weights)
    : mean_(features.mean(0)) {
  const Tensor centred = features - mean_;
  const Tensor whitening = within_class_whitening(centred, labels, classes);
  const auto [variances, axes] = at::linalg_eigh(whitening.t().mm(covariance_of(centred)).mm(whitening));
  const Tensor mean_variance = variances.mean() + 1e-12;
  rotation_ = at::mm(whitening, axes) * mean_variance.rsqrt();
  variances_ = at::constant_pad_nd(variances.clamp_min(0) / mean_variance, {0, 1}, 1);
  inputs_ = at::constant_pad_nd(at::mm(centred, rotation_), {0, 1}, 1).split(kChunkRows);
  labels_ = labels.unsqueeze(1).split(kChunkRows);
  weights_ = (weights / weights.sum()).unsqueeze(1).split(kChunkRows);
  solution_ = at::zeros({classes, variances_.size(0)});
}

void LogisticRegression::solve(double penalty) {
  const Tensor penalties = at::full_like(variances_, penalty);
  penalties[-1] = penalty * 1e-2;  // The bias is all but free.
  // Scaling each axis by the inverse root of its expected curvature lets L-BFGS finish in a few dozen iterations.
  const Tensor conditioner = (variances_ * (0.1 / static_cast<double>(solution_.size(0))) + penalties).rsqrt();
  const Tensor position = solution_ / conditioner;
  const auto options = torch::optim::LBFGSOptions(1)
                           .max_iter(kIterations)
                           .history_size(8)
                           .tolerance_change(1e-5)
                           .line_search_fn("strong_wolfe");
  torch::optim::LBFGS({position}, options).step([&] {
    const Tensor matrix = position * conditioner;
    Tensor gradient = matrix * penalties;
    Tensor loss = (gradient * matrix).sum() / 2;
    for (size_t chunk = 0; chunk < inputs_.size(); ++chunk) {
      const Tensor log_odds = at::mm(inputs_[chunk], matrix.t()).log_softmax(1);
      loss -= (log_odds.gather(1, labels_[chunk]) * weights_[chunk]).sum();
      // The floor keeps subnormal numbers, which are slow, out of the product.
      const Tensor errors = log_odds.clamp_min(-40).exp_() * weights_[chunk];
      gradient.addmm_(errors.scatter_add_(1, labels_[chunk], -weights_[chunk]).t(), inputs_[chunk]);
    }
    position.mutable_grad() = gradient * conditioner;
    return loss;
  });
  solution_ = position * conditioner;
}

LinearHead LogisticRegression::head() const {
  const Tensor weight = at::mm(solution_.slice(1, 0, -1), rotation_.t());
  return {weight, solution_.select(1, -1) - at::mv(weight, mean_)};
}

Tensor class_weights(const Tensor& labels, const Tensor& all_labels, bool balance) {
  const auto count_among = [&](const Tensor& all) { return at::bincount(all).index_select(0, labels).to(at::kFloat); };
  return balance ? count_among(labels).reciprocal() : count_among(all_labels) / count_among(labels);
}

double calibration_loss(const Tensor& logits, const Tensor& labels, double temperature) {
  const double smoothing = 1 / static_cast<double>(labels.size(0) + 1);
  return at::cross_entropy_loss(logits / temperature, labels, {}, at::Reduction::Mean, -1, smoothing).item<double>();
}

Tensor classes_of(std::span<const Sample> samples) {
  std::vector<int64_t> classes;
  for (const Sample& sample : samples) classes.push_back(class_of(sample));
  return at::tensor(classes);
}

double fit_temperature(const Tensor& logits, const Tensor& labels) {
  // The loss is convex in 1 / temperature, so a ternary search finds its minimum.
  double low = std::log(0.02);
  double high = std::log(20.0);
  while (high - low > 0.01) {
    const double third = (high - low) / 3;
    if (calibration_loss(logits, labels, std::exp(low + third)) <
        calibration_loss(logits, labels, std::exp(high - third))) {
      high -= third;
    } else {
      low += third;
    }
  }
  return std::exp((low + high) / 2);
}

LinearHead fit_logistic_regression(const Tensor& features, const Tensor& labels, int64_t classes, bool balance,
                                   double penalty) {
  LogisticRegression regression(features, labels, classes, class_weights(labels, labels, balance));
  for (const double factor : {30, 5, 1}) regression.solve(factor * penalty);
  return regression.head();
}

}  // namespace vit
