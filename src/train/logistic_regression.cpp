#include "train/logistic_regression.h"

#include <ATen/ATen.h>
#include <torch/optim/lbfgs.h>

#include "base/parallel.h"
#include "base/random.h"
#include "dataset/split.h"
#include "metrics/class_scorer.h"

namespace vit {
namespace {

constexpr int64_t kFolds = 4;
/// With this many held-out images, further folds would not change the choice.
constexpr int64_t kEnoughHeldOut = 5000;
constexpr std::array kPenalties{3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5};
constexpr double kPenaltyUnvalidated = 0.03;
constexpr int64_t kIterations = 30;
constexpr int64_t kChunkRows = 8192;
/// Added to every within-class variance, as a share of their mean, because the small ones are poorly estimated.
constexpr double kShrinkage = 0.5;

/// Targets are smoothed by one image's worth, so that a set with no mistakes does not claim certainty.
double calibration_loss(const Tensor& logits, const Tensor& labels, double temperature) {
  const double smoothing = 1 / static_cast<double>(labels.size(0) + 1);
  return at::cross_entropy_loss(logits / temperature, labels, {}, at::Reduction::Mean, -1, smoothing).item<double>();
}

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

class LogisticRegression {
 public:
  LogisticRegression(const Tensor& features, const Tensor& labels, int64_t classes, bool balance)
      : mean_(features.mean(0)) {
    const Tensor centred = features - mean_;
    const Tensor whitening = within_class_whitening(centred, labels, classes);
    const auto [variances, axes] = at::linalg_eigh(whitening.t().mm(covariance_of(centred)).mm(whitening));
    const Tensor mean_variance = variances.mean() + 1e-12;
    rotation_ = at::mm(whitening, axes) * mean_variance.rsqrt();
    variances_ = at::constant_pad_nd(variances.clamp_min(0) / mean_variance, {0, 1}, 1);
    inputs_ = at::constant_pad_nd(at::mm(centred, rotation_), {0, 1}, 1).split(kChunkRows);
    labels_ = labels.unsqueeze(1).split(kChunkRows);
    const Tensor weights =
        balance ? at::bincount(labels).to(at::kFloat).reciprocal().index_select(0, labels) : at::ones(labels.sizes());
    weights_ = (weights / weights.sum()).unsqueeze(1).split(kChunkRows);
    solution_ = at::zeros({classes, variances_.size(0)});
  }

  /// Starts from the last solution, so falling penalties are quick.
  void solve(double penalty) {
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

  LinearHead head() const {
    const Tensor weight = at::mm(solution_.slice(1, 0, -1), rotation_.t());
    return {weight, solution_.select(1, -1) - at::mv(weight, mean_)};
  }

 private:
  Tensor mean_;                  // [width]
  Tensor rotation_;              // [width, width]: whitens, then turns onto the principal axes.
  Tensor variances_;             // [width + 1], along those axes; the last is the bias's.
  std::vector<Tensor> inputs_;   // Chunks of [samples, width + 1].
  std::vector<Tensor> labels_;   // Chunks of [samples, 1].
  std::vector<Tensor> weights_;  // Likewise.
  Tensor solution_;              // [classes, width + 1]
};

struct Folds {
  Tensor fold_of;  ///< [samples], as is the next.
  Tensor trusted;  ///< The others are predicted, but not learned from.
  int64_t enough_held_out;
};

struct OutOfFold {
  HeadChoice choice{kPenaltyUnvalidated};
  Tensor rows;  ///< The samples that were predicted; undefined if none could be.
  Tensor logits;
};

OutOfFold cross_validate(const Tensor& features, const Tensor& labels, int64_t classes, bool balance,
                         const Folds& folds, const std::function<void()>& poll) {
  std::vector<LogisticRegression> fits;
  std::vector<Tensor> held;
  for (int64_t fold = 0, held_out = 0; fold < kFolds && held_out < folds.enough_held_out; ++fold) {
    const Tensor rows = at::nonzero((folds.fold_of != fold) & folds.trusted).flatten();
    // An image whose class the other folds lack says nothing about the penalty.
    const Tensor others =
        at::nonzero((folds.fold_of == fold) & at::isin(labels, labels.index_select(0, rows))).flatten();
    if (others.numel() == 0) continue;
    fits.emplace_back(features.index_select(0, rows), labels.index_select(0, rows), classes, balance);
    held.push_back(others);
    held_out += others.numel();
  }
  OutOfFold best;
  if (fits.empty()) return best;

  const Tensor rows = at::cat(held);
  const Tensor held_labels = labels.index_select(0, rows);
  double best_loss = std::numeric_limits<double>::infinity();
  for (const double penalty : kPenalties) {
    poll();
    std::vector<Tensor> parts(fits.size());
    parallel_for(std::ssize(fits), [&](int64_t i) {
      fits[i].solve(penalty);
      parts[i] = fits[i].head().outputs(features.index_select(0, held[i]));
    });
    const Tensor logits = at::cat(parts);
    const double temperature = fit_temperature(logits, held_labels);
    const double loss = calibration_loss(logits, held_labels, temperature);
    if (loss > best_loss) break;
    best_loss = loss;
    best = {
        {penalty, {temperature}, logits.argmax(1).eq(held_labels).to(at::kDouble).mean().item<double>()}, rows, logits};
  }
  return best;
}

}  // namespace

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
  LogisticRegression regression(features, labels, classes, balance);
  for (const double factor : {30, 5, 1}) regression.solve(factor * penalty);
  return regression.head();
}

HeadChoice cross_validate_head(const Tensor& features, std::span<const Sample> samples, int64_t classes,
                               const TrainSettings& settings, const std::function<void()>& poll) {
  const Tensor fold_of = at::tensor(assign_folds(samples, kFolds, stream_key(settings.seed, Purpose::folds)));
  const Folds folds{fold_of, at::ones_like(fold_of, at::kBool), kEnoughHeldOut};
  return cross_validate(features, classes_of(samples), classes, settings.balance_classes, folds, poll).choice;
}

Tensor probabilities_despite_wrong_labels(const Tensor& features, std::span<const Sample> samples, int64_t classes) {
  const Tensor labels = classes_of(samples);
  Folds folds{at::tensor(assign_folds(samples, kFolds, stream_key(0, Purpose::folds))),
              at::ones_like(labels, at::kBool), std::ssize(samples)};
  Tensor probabilities;
  for (int round = 0; round < 2; ++round) {
    const OutOfFold result = cross_validate(features, labels, classes, false, folds, [] {});
    if (!result.rows.defined()) break;
    if (round == 0) probabilities = at::full({labels.size(0), classes}, 1 / static_cast<double>(classes), at::kFloat);
    probabilities.index_copy_(0, result.rows, (result.logits / result.choice.calibration.temperature).softmax(1));
    // The second round learns without the labels that the first all but rules out.
    folds.trusted = probabilities.gather(1, labels.unsqueeze(1)).flatten() > 0.1 * probabilities.amax(1);
  }
  return probabilities;
}

}  // namespace vit
