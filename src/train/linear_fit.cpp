#include "train/linear_fit.h"

#include <ATen/ATen.h>
#include <torch/optim/lbfgs.h>

namespace vit {
namespace {

constexpr int64_t kIterations = 30;
constexpr int64_t kChunkRows = 8192;
/// Added to every within-class variance, as a share of their mean, because the small ones are poorly estimated.
constexpr double kShrinkage = 0.5;

Tensor covariance_of(const Tensor& centred) { return at::mm(centred.t(), centred) / centred.size(0); }

/// [width, width]: shrinks the directions along which images of one class differ, such as background and lighting. The
/// penalty then bears hardest on those, and the head carries over better to photos taken elsewhere.
Tensor within_class_whitening(const Tensor& centred, const Tensor& labels) {
  const int64_t classes = labels.max().item<int64_t>() + 1;
  const Tensor spread = centred.square().mean(0);
  const Tensor scale = (spread + 1e-3 * spread.mean() + 1e-12).rsqrt();
  const Tensor means = at::zeros({classes, centred.size(1)}).index_add_(0, labels, centred) /
                       at::bincount(labels, {}, classes).clamp_min(1).unsqueeze(1);
  const auto [variances, axes] = at::linalg_eigh(covariance_of((centred - means.index_select(0, labels)) * scale));
  return scale.unsqueeze(1) * axes * (variances.clamp_min(0) + kShrinkage * variances.mean() + 1e-3).rsqrt();
}

}  // namespace

Tensor LinearHead::outputs(const Tensor& features) const { return at::linear(features, weight, bias); }

Examples::Examples(const Objective& objective, Tensor all_features, std::span<const Sample> samples)
    : features(std::move(all_features)), targets(objective.targets_of(samples)), strata(strata_of(samples)) {}

Examples::Examples(const Examples& all, const Tensor& rows)
    : features(all.features.index_select(0, rows)),
      targets(all.targets.index_select(0, rows)),
      strata(all.strata.index_select(0, rows)) {}

LinearFit::LinearFit(const Objective& objective, const Examples& examples, const Tensor& weights)
    : objective_(&objective), mean_(examples.features.mean(0)) {
  const Tensor centred = examples.features - mean_;
  const Tensor whitening = within_class_whitening(centred, examples.strata);
  const auto [variances, axes] = at::linalg_eigh(whitening.t().mm(covariance_of(centred)).mm(whitening));
  const Tensor mean_variance = variances.mean() + 1e-12;
  rotation_ = at::mm(whitening, axes) * mean_variance.rsqrt();
  variances_ = at::constant_pad_nd(variances.clamp_min(0) / mean_variance, {0, 1}, 1);
  inputs_ = at::constant_pad_nd(at::mm(centred, rotation_), {0, 1}, 1).split(kChunkRows);
  targets_ = examples.targets.split(kChunkRows);
  weights_ = (weights / weights.sum()).unsqueeze(1).split(kChunkRows);
  solution_ = at::zeros({objective.outputs(), variances_.size(0)});
}

void LinearFit::solve(double penalty) {
  const Tensor penalties = at::full_like(variances_, penalty);
  penalties[-1] = penalty * 1e-2;  // The bias is all but free.
  // Scaling each axis by the inverse root of its expected curvature lets L-BFGS finish in a few dozen iterations.
  const Tensor conditioner = (variances_ * objective_->curvature() + penalties).rsqrt();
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
      const auto [part, slopes] =
          objective_->loss_and_slopes(at::mm(inputs_[chunk], matrix.t()), targets_[chunk], weights_[chunk]);
      loss += part;
      gradient.addmm_(slopes.t(), inputs_[chunk]);
    }
    position.mutable_grad() = gradient * conditioner;
    return loss;
  });
  solution_ = position * conditioner;
}

LinearHead LinearFit::head() const {
  const Tensor weight = at::mm(solution_.slice(1, 0, -1), rotation_.t());
  return {weight, solution_.select(1, -1) - at::mv(weight, mean_)};
}

Tensor stratum_weights(const Tensor& strata, const Tensor& all_strata, bool balance) {
  const auto count_among = [&](const Tensor& all) { return at::bincount(all).index_select(0, strata).to(at::kFloat); };
  return balance ? count_among(strata).reciprocal() : count_among(all_strata) / count_among(strata);
}

LinearHead fit_linear_head(const Objective& objective, const Examples& examples, bool balance, double penalty) {
  LinearFit fit(objective, examples, stratum_weights(examples.strata, examples.strata, balance));
  for (const double factor : {30, 5, 1}) fit.solve(factor * penalty);
  return fit.head();
}

}  // namespace vit
