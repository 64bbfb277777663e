#include "engine/head_fit.h"

#include <ATen/ATen.h>
#include <torch/optim/lbfgs.h>

#include "base/parallel.h"
#include "base/random.h"
#include "data/split.h"
#include "engine/scores.h"

namespace vit {
namespace {

constexpr int64_t kFolds = 4;
/// With this many held-out images, further folds would not change the choice.
constexpr int64_t kEnoughHeldOut = 5000;
constexpr std::array kPenalties{1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5};
constexpr double kPenaltyUnvalidated = 0.03;
constexpr int64_t kIterations = 30;
constexpr int64_t kChunkRows = 8192;

/// Targets are smoothed by one image's worth, so that a set with no mistakes does not claim certainty.
double calibration_loss(const Tensor& logits, const Tensor& labels, double temperature) {
  const double smoothing = 1 / static_cast<double>(labels.size(0) + 1);
  return at::cross_entropy_loss(logits / temperature, labels, {}, at::Reduction::Mean, -1, smoothing).item<double>();
}

}  // namespace

Tensor Head::logits(const Tensor& features) const { return at::linear(features, weight, bias); }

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

HeadFitter::HeadFitter(const Tensor& features, std::span<const Sample> samples, int64_t classes, bool balance)
    : samples_(samples), classes_(classes), labels_(labels_of(samples)), mean_(features.mean(0)) {
  weights_ =
      balance ? at::bincount(labels_).to(at::kFloat).reciprocal().index_select(0, labels_) : at::ones(labels_.sizes());
  const Tensor centred = features - mean_;
  const Tensor covariance = at::mm(centred.t(), centred) / features.size(0);
  const Tensor scale = (covariance.diagonal() + 1e-3 * covariance.diagonal().mean() + 1e-12).rsqrt();
  const auto [variances, axes] = at::linalg_eigh(covariance * at::outer(scale, scale));
  rotation_ = scale.unsqueeze(1) * axes;
  variances_ = at::constant_pad_nd(variances.clamp_min(0), {0, 1}, 1);
  inputs_ = at::constant_pad_nd(at::mm(centred, rotation_), {0, 1}, 1);
  start_ = at::zeros({classes, inputs_.size(1)});
}

void HeadFitter::solve(const Tensor& rows, double penalty, const Tensor& solution) const {
  const auto inputs = inputs_.index_select(0, rows).split(kChunkRows);
  const auto labels = labels_.index_select(0, rows).unsqueeze(1).split(kChunkRows);
  const Tensor chosen_weights = weights_.index_select(0, rows);
  const auto weights = (chosen_weights / chosen_weights.sum()).unsqueeze(1).split(kChunkRows);
  Tensor penalties = at::full_like(variances_, penalty);
  penalties[-1] = penalty * 1e-2;  // The bias is all but free.
  // Scaling each axis by the inverse root of its expected curvature lets L-BFGS finish in a few dozen iterations.
  const Tensor conditioner = (variances_ * (0.1 / static_cast<double>(classes_)) + penalties).rsqrt();

  const Tensor position = solution / conditioner;
  torch::optim::LBFGS search({position}, torch::optim::LBFGSOptions(1)
                                             .max_iter(kIterations)
                                             .history_size(8)
                                             .tolerance_change(1e-5)
                                             .line_search_fn("strong_wolfe"));
  search.step([&] {
    const Tensor matrix = position * conditioner;
    Tensor gradient = matrix * penalties;
    Tensor loss = (gradient * matrix).sum() / 2;
    for (size_t chunk = 0; chunk < inputs.size(); ++chunk) {
      const Tensor log_odds = at::mm(inputs[chunk], matrix.t()).log_softmax(1);
      loss -= (log_odds.gather(1, labels[chunk]) * weights[chunk]).sum();
      // The floor keeps subnormal numbers, which are slow, out of the product.
      const Tensor errors =
          (log_odds.clamp_min(-40).exp_() * weights[chunk]).scatter_add_(1, labels[chunk], -weights[chunk]);
      gradient.addmm_(errors.t(), inputs[chunk]);
    }
    position.mutable_grad() = gradient * conditioner;
    return loss;
  });
  solution.copy_(position * conditioner);
}

HeadChoice HeadFitter::cross_validate(int64_t seed, const std::function<void()>& poll) {
  struct Fold {
    Tensor rows;
    Tensor held;
    Tensor solution;
  };
  const Tensor fold_of = at::tensor(assign_folds(samples_, kFolds, stream_key(seed, Purpose::folds)));
  std::vector<Fold> folds;
  std::vector<Tensor> held_labels;
  for (int64_t f = 0, held_out = 0; f < kFolds && held_out < kEnoughHeldOut; ++f) {
    const Tensor rows = at::nonzero(fold_of != f).flatten();
    // An image whose class the other folds lack says nothing about the penalty.
    const Tensor held = at::nonzero((fold_of == f) & at::isin(labels_, labels_.index_select(0, rows))).flatten();
    if (held.numel() == 0) continue;
    folds.push_back({rows, held, start_.clone()});
    held_labels.push_back(labels_.index_select(0, held));
    held_out += held.numel();
  }
  HeadChoice best{kPenaltyUnvalidated};
  if (folds.empty()) return best;

  const Tensor labels = at::cat(held_labels);
  double best_loss = std::numeric_limits<double>::infinity();
  for (const double penalty : kPenalties) {  // Each fit starts from the one before.
    poll();
    std::vector<Tensor> parts(folds.size());
    parallel_for(std::ssize(folds), [&](int64_t f) {
      solve(folds[f].rows, penalty, folds[f].solution);
      parts[f] = at::mm(inputs_.index_select(0, folds[f].held), folds[f].solution.t());
    });
    const Tensor logits = at::cat(parts);
    const double temperature = fit_temperature(logits, labels);
    const double loss = calibration_loss(logits, labels, temperature);
    if (loss > best_loss) break;
    best_loss = loss;
    best = {penalty, temperature, logits.argmax(1).eq(labels).to(at::kDouble).mean().item<double>()};
    start_ = folds[0].solution.clone();
  }
  return best;
}

Head HeadFitter::fit(double penalty, const Tensor& rows) const {
  // A subset starts afresh: the warm start has seen the rows that it leaves out.
  const Tensor solution = rows.defined() ? at::zeros_like(start_) : start_.clone();
  if (rows.defined()) solve(rows, 3 * penalty, solution);
  solve(rows.defined() ? rows : at::arange(labels_.size(0)), penalty, solution);
  const Tensor weight = at::mm(solution.slice(1, 0, -1), rotation_.t());
  return {weight, solution.select(1, -1) - at::mv(weight, mean_)};
}

}  // namespace vit
