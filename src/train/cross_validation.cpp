#include "train/cross_validation.h"

#include <ATen/ATen.h>

#include "base/parallel.h"
#include "base/random.h"
#include "dataset/split.h"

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
  std::span<const double> penalties = kPenalties;
};

Folds folds_of(std::span<const Sample> samples, int64_t count, int64_t seed) {
  const Tensor fold_of = at::tensor(assign_folds(samples, count, stream_key(seed, Purpose::folds, count)));
  return {fold_of, at::ones_like(fold_of, at::kBool), std::ssize(samples)};
}

/// The held-out outputs under one penalty.
struct Trial {
  double penalty = 0;
  Tensor outputs;
  Calibration calibration;
  double loss = 0;
};

Trial trial_of(const Objective& objective, double penalty, const Tensor& outputs, const Tensor& targets,
               const Tensor& importance) {
  const Calibration calibration = objective.calibrate(outputs, targets);
  return {penalty, outputs, calibration,
          (objective.surprise(outputs, targets, calibration) * importance).mean().item<double>()};
}

std::vector<Sample> samples_in(const Tensor& rows, std::span<const Sample> samples) {
  std::vector<Sample> some;
  for (const int64_t row : std::span(rows.const_data_ptr<int64_t>(), rows.numel())) some.push_back(samples[row]);
  return some;
}

/// A fold keeps one core busy. Where that would leave most of them idle, large folds take turns on all of them.
void for_each_fold(int64_t folds, const Tensor& features, const std::function<void(int64_t)>& fit) {
  constexpr int64_t kFewestRowsToSpread = 2000;
  if (available_threads() <= 2 * folds || features.size(0) < kFewestRowsToSpread) {
    parallel_for(folds, fit);
    return;
  }
  for (int64_t fold = 0; fold < folds; ++fold) fit(fold);
}

struct Trials {
  Tensor rows;  ///< The samples that were predicted.
  /// With falling penalties, until the loss rose. Empty if no sample could be predicted.
  std::vector<Trial> path;

  const Trial& best() const { return *std::ranges::min_element(path, {}, &Trial::loss); }
};

Trials try_penalties(const Objective& objective, const Tensor& features, std::span<const Sample> samples, bool balance,
                     const Folds& folds, const std::function<void()>& poll) {
  const Examples all(objective, features, samples);
  std::vector<Tensor> learned;
  std::vector<Tensor> held;
  const auto count = folds.fold_of.max().item<int64_t>() + 1;
  for (int64_t fold = 0, held_out = 0; fold < count && held_out < folds.enough_held_out; ++fold) {
    const Tensor rows = at::nonzero((folds.fold_of != fold) & folds.trusted).flatten();
    // An image whose class the other folds lack says nothing about the head.
    const Tensor others =
        at::nonzero((folds.fold_of == fold) & at::isin(all.strata, all.strata.index_select(0, rows))).flatten();
    if (others.numel() == 0) continue;
    learned.push_back(rows);
    held.push_back(others);
    held_out += others.numel();
  }
  if (held.empty()) return {};

  std::vector<std::unique_ptr<LinearFit>> fits(held.size());
  for_each_fold(std::ssize(fits), features, [&](int64_t i) {
    const Examples own(all, learned[i]);
    fits[i] = std::make_unique<LinearFit>(objective, own, stratum_weights(own.strata, all.strata, balance));
  });
  Trials trials{at::cat(held)};
  const Tensor targets = all.targets.index_select(0, trials.rows);
  const Tensor importance = objective.importance(samples, samples).index_select(0, trials.rows);
  for (const double penalty : folds.penalties) {
    poll();
    std::vector<Tensor> parts(fits.size());
    for_each_fold(std::ssize(fits), features, [&](int64_t i) {
      fits[i]->solve(penalty);
      parts[i] = fits[i]->head().outputs(features.index_select(0, held[i]));
    });
    trials.path.push_back(trial_of(objective, penalty, at::cat(parts), targets, importance));
    if (trials.path.back().loss > trials.best().loss) break;
  }
  return trials;
}

bool can_be_scored(std::span<const Sample> samples) {
  const Tensor strata = strata_of(samples);
  return at::bincount(strata).index_select(0, strata).median().item<int64_t>() >= kFewestToScore;
}

double mean_over_strata(const Objective& objective, const HeldOut& held_out) {
  const Tensor targets = objective.targets_of(held_out.samples);
  std::map<int64_t, std::vector<int64_t>> rows;
  for (int64_t i = 0; i < std::ssize(held_out.samples); ++i) rows[held_out.samples[i].stratum].push_back(i);
  double sum = 0;
  for (const auto& [stratum, own] : rows)
    sum += objective.mean_figure(held_out.outputs.index_select(0, at::tensor(own)),
                                 targets.index_select(0, at::tensor(own)));
  return sum / static_cast<double>(rows.size());
}

Folds folds_to_choose_by(std::span<const Sample> samples, int64_t seed) {
  Folds folds = folds_of(samples, kFoldsToChoose, seed);
  folds.enough_held_out = kEnoughHeldOut;
  return folds;
}

std::pair<HeadChoice, HeldOut> best_of(const Trials& trials, const Objective& objective,
                                       std::span<const Sample> samples) {
  if (trials.path.empty()) return {{kPenaltyUnvalidated}, {}};
  HeadChoice choice{trials.best().penalty, trials.best().calibration.temperature};
  HeldOut held_out{samples_in(trials.rows, samples), trials.best().outputs};
  if (can_be_scored(samples)) {
    const double score = objective.mean_figure(held_out.outputs, objective.targets_of(held_out.samples));
    choice.score = score;
    choice.worst_score = std::min(score, mean_over_strata(objective, held_out));
  }
  return {choice, std::move(held_out)};
}

}  // namespace

std::pair<HeadChoice, HeldOut> choose_linear_head(const Objective& objective, const Tensor& features,
                                                  std::span<const Sample> samples, const TrainSettings& settings,
                                                  const std::function<void()>& poll) {
  const Folds folds = folds_to_choose_by(samples, settings.seed);
  return best_of(try_penalties(objective, features, samples, settings.balance_classes, folds, poll), objective,
                 samples);
}

HeadChoice linear_head_from_half(const Objective& objective, const Tensor& features, std::span<const Sample> samples,
                                 const TrainSettings& settings, double penalty) {
  Folds folds = folds_to_choose_by(samples, settings.seed);
  folds.trusted = folds_of(samples, 2, settings.seed).fold_of == 0;
  folds.penalties = {&penalty, 1};
  return best_of(try_penalties(objective, features, samples, settings.balance_classes, folds, [] {}), objective,
                 samples)
      .first;
}

HeldOut cross_validate_classes(const Objective& objective, const Tensor& features, std::span<const Sample> samples,
                               const TrainSettings& settings) {
  if (!can_be_scored(samples)) return {};
  const Folds folds = folds_of(samples, kFoldsToReport, settings.seed);
  const Trials trials = try_penalties(objective, features, samples, settings.balance_classes, folds, [] {});
  if (trials.path.empty()) return {};
  const Tensor fold_of = folds.fold_of.index_select(0, trials.rows);
  const Tensor targets = objective.targets_of(samples).index_select(0, trials.rows);
  const Tensor outputs = trials.path[0].outputs.clone();
  for (int64_t fold = 0; fold < kFoldsToReport; ++fold) {
    const Tensor own = at::nonzero(fold_of == fold).flatten();
    const Tensor others = at::nonzero(fold_of != fold).flatten();
    if (own.numel() == 0 || others.numel() == 0) continue;
    const auto loss_elsewhere = [&](const Trial& trial) {
      return objective.surprise(trial.outputs, targets, trial.calibration)
          .index_select(0, others)
          .mean()
          .item<double>();
    };
    const Trial& chosen = *std::ranges::min_element(trials.path, {}, loss_elsewhere);
    outputs.index_copy_(0, own, chosen.outputs.index_select(0, own) / chosen.calibration.temperature);
  }
  return {samples_in(trials.rows, samples), outputs};
}

Tensor probabilities_despite_wrong_labels(const Objective& objective, const Tensor& features,
                                          std::span<const Sample> samples) {
  const Tensor labels = objective.targets_of(samples);
  const int64_t classes = objective.outputs();
  Folds folds = folds_of(samples, kFoldsToChoose, 0);
  Tensor probabilities;
  for (int round = 0; round < 2; ++round) {
    const Trials trials = try_penalties(objective, features, samples, false, folds, [] {});
    if (trials.path.empty()) break;
    if (round == 0) probabilities = at::full({labels.size(0), classes}, 1 / static_cast<double>(classes), at::kFloat);
    probabilities.index_copy_(0, trials.rows,
                              (trials.best().outputs / trials.best().calibration.temperature).softmax(1));
    // The second round learns without the labels that the first all but rules out.
    folds.trusted = probabilities.gather(1, labels.unsqueeze(1)).flatten() > 0.1 * probabilities.amax(1);
  }
  return probabilities;
}

}  // namespace vit
