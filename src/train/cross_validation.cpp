#include "train/cross_validation.h"

#include <ATen/ATen.h>

#include "base/parallel.h"
#include "base/random.h"
#include "dataset/split.h"
#include "train/logistic_regression.h"

namespace vit {
namespace {

constexpr int64_t kFoldsToChoose = 4;
/// With more, the parts of a scene that was taken for several bursts would more often vouch for each other.
constexpr int64_t kFoldsToReport = 5;
/// With this many held-out images, further folds would not change the choice.
constexpr int64_t kEnoughHeldOut = 5000;
constexpr std::array kPenalties{3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5};
constexpr double kPenaltyUnvalidated = 0.03;
/// With fewer images in the usual class, a fold learns from half of them, and its score says little of the whole.
constexpr int64_t kFewestToScore = 3;

struct Folds {
  Tensor fold_of;  ///< [samples], as is the next.
  Tensor trusted;  ///< The others are predicted, but not learned from.
  int64_t enough_held_out;
};

Folds folds_of(std::span<const Sample> samples, int64_t count, int64_t seed) {
  const Tensor fold_of = at::tensor(assign_folds(samples, count, stream_key(seed, Purpose::folds, count)));
  return {fold_of, at::ones_like(fold_of, at::kBool), std::ssize(samples)};
}

/// The held-out logits under one penalty.
struct Trial {
  double penalty = 0;
  Tensor logits;
  double temperature = 1;
  double loss = 0;
};

Trial trial_of(double penalty, const Tensor& logits, const Tensor& labels) {
  const double temperature = fit_temperature(logits, labels);
  return {penalty, logits, temperature, calibration_loss(logits, labels, temperature)};
}

struct Trials {
  Tensor rows;  ///< The samples that were predicted.
  /// With falling penalties, until the loss rose. Empty if no sample could be predicted.
  std::vector<Trial> path;

  const Trial& best() const { return *std::ranges::min_element(path, {}, &Trial::loss); }
};

Trials try_penalties(const Tensor& features, const Tensor& labels, int64_t classes, bool balance, const Folds& folds,
                     const std::function<void()>& poll) {
  std::vector<Tensor> learned;
  std::vector<Tensor> held;
  const auto count = folds.fold_of.max().item<int64_t>() + 1;
  for (int64_t fold = 0, held_out = 0; fold < count && held_out < folds.enough_held_out; ++fold) {
    const Tensor rows = at::nonzero((folds.fold_of != fold) & folds.trusted).flatten();
    // An image whose class the other folds lack says nothing about the head.
    const Tensor others =
        at::nonzero((folds.fold_of == fold) & at::isin(labels, labels.index_select(0, rows))).flatten();
    if (others.numel() == 0) continue;
    learned.push_back(rows);
    held.push_back(others);
    held_out += others.numel();
  }
  if (held.empty()) return {};

  std::vector<std::unique_ptr<LogisticRegression>> fits(held.size());
  parallel_for(std::ssize(fits), [&](int64_t i) {
    const Tensor own_labels = labels.index_select(0, learned[i]);
    fits[i] = std::make_unique<LogisticRegression>(features.index_select(0, learned[i]), own_labels, classes,
                                                   class_weights(own_labels, labels, balance));
  });
  Trials trials{at::cat(held)};
  for (const double penalty : kPenalties) {
    poll();
    std::vector<Tensor> parts(fits.size());
    parallel_for(std::ssize(fits), [&](int64_t i) {
      fits[i]->solve(penalty);
      parts[i] = fits[i]->head().outputs(features.index_select(0, held[i]));
    });
    trials.path.push_back(trial_of(penalty, at::cat(parts), labels.index_select(0, trials.rows)));
    if (trials.path.back().loss > trials.best().loss) break;
  }
  return trials;
}

bool can_be_scored(const Tensor& labels) {
  const Tensor sizes = at::bincount(labels);
  return sizes.index_select(0, labels).median().item<int64_t>() >= kFewestToScore;
}

}  // namespace

HeadChoice choose_logistic_regression(const Tensor& features, std::span<const Sample> samples, int64_t classes,
                                      const TrainSettings& settings, const std::function<void()>& poll) {
  const Tensor labels = classes_of(samples);
  Folds folds = folds_of(samples, kFoldsToChoose, settings.seed);
  folds.enough_held_out = kEnoughHeldOut;
  const Trials trials = try_penalties(features, labels, classes, settings.balance_classes, folds, poll);
  if (trials.path.empty()) return {kPenaltyUnvalidated};
  const Trial& best = trials.best();
  if (!can_be_scored(labels)) return {best.penalty, {best.temperature}};
  const Tensor held_labels = labels.index_select(0, trials.rows);
  const Tensor hits = best.logits.argmax(1).eq(held_labels).to(at::kDouble);
  const Tensor evenly = class_weights(held_labels, held_labels, /*balance=*/true);
  return {best.penalty,
          {best.temperature},
          hits.mean().item<double>(),
          ((hits * evenly).sum() / evenly.sum()).item<double>()};
}

CrossValidation cross_validate_logistic_regression(const Tensor& features, std::span<const Sample> samples,
                                                   int64_t classes, const TrainSettings& settings) {
  const Tensor labels = classes_of(samples);
  if (!can_be_scored(labels)) return {};
  const Folds folds = folds_of(samples, kFoldsToReport, settings.seed);
  const Trials trials = try_penalties(features, labels, classes, settings.balance_classes, folds, [] {});
  if (trials.path.empty()) return {};
  const Tensor fold_of = folds.fold_of.index_select(0, trials.rows);
  const Tensor held_labels = labels.index_select(0, trials.rows);
  const Tensor outputs = trials.path[0].logits.clone();
  for (int64_t fold = 0; fold < kFoldsToReport; ++fold) {
    const Tensor own = at::nonzero(fold_of == fold).flatten();
    const Tensor others = at::nonzero(fold_of != fold).flatten();
    if (own.numel() == 0 || others.numel() == 0) continue;
    const auto loss_elsewhere = [&](const Trial& trial) {
      return calibration_loss(trial.logits.index_select(0, others), held_labels.index_select(0, others),
                              trial.temperature);
    };
    const Trial& chosen = *std::ranges::min_element(trials.path, {}, loss_elsewhere);
    outputs.index_copy_(0, own, chosen.logits.index_select(0, own) / chosen.temperature);
  }
  const auto* rows = trials.rows.const_data_ptr<int64_t>();
  return {{rows, rows + trials.rows.numel()}, outputs};
}

Tensor probabilities_despite_wrong_labels(const Tensor& features, std::span<const Sample> samples, int64_t classes) {
  const Tensor labels = classes_of(samples);
  Folds folds = folds_of(samples, kFoldsToChoose, 0);
  Tensor probabilities;
  for (int round = 0; round < 2; ++round) {
    const Trials trials = try_penalties(features, labels, classes, false, folds, [] {});
    if (trials.path.empty()) break;
    if (round == 0) probabilities = at::full({labels.size(0), classes}, 1 / static_cast<double>(classes), at::kFloat);
    probabilities.index_copy_(0, trials.rows, (trials.best().logits / trials.best().temperature).softmax(1));
    // The second round learns without the labels that the first all but rules out.
    folds.trusted = probabilities.gather(1, labels.unsqueeze(1)).flatten() > 0.1 * probabilities.amax(1);
  }
  return probabilities;
}

}  // namespace vit
