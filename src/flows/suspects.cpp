#include "flows/suspects.h"

#include <ATen/ATen.h>

#include <ranges>

#include "base/error.h"
#include "metrics/class_scorer.h"
#include "metrics/tag_scorer.h"
#include "train/cross_validation.h"

namespace vit {
namespace {

/// A label is listed if another class is at least this likely, as a share of its own probability.
constexpr float kLeastDoubt = 0.25F;
/// A tag is listed, or its absence, if the opposite is likelier than this.
constexpr double kLikelyEnough = 0.7;
/// A number is listed if it is so many times further off than the usual one: about three standard deviations.
constexpr double kFarOff = 4.5;

/// By how suspect they are.
using Ranking = std::multimap<double, SuspectLabel, std::greater<>>;

Ranking suspect_classes(const Task& task, const Array& probabilities, std::span<const Sample> samples) {
  Ranking ranking;
  for (const auto& [i, sample] : std::views::enumerate(samples)) {
    const auto row = probabilities.row(i);
    const int64_t given = class_of(sample);
    int64_t best = given == 0 ? 1 : 0;
    for (int64_t c = 0; c < std::ssize(row); ++c) best = c != given && row[c] > row[best] ? c : best;
    // A uniform row says only that no head knew the class.
    if (row[best] <= kLeastDoubt * row[given] || row[best] == row[given]) continue;
    ranking.insert(
        {row[best] - row[given], {sample.source.path, task.label_of(sample), task.classes().names[best], row[best]}});
  }
  return ranking;
}

Ranking suspect_tags(const Task& task, const HeldOut& held_out, const Calibration& calibration) {
  const Array rows = array_of(held_out.outputs);
  Ranking ranking;
  for (const auto& [i, sample] : std::views::enumerate(held_out.samples)) {
    std::vector<float> suggested = sample.target;
    double doubt = 0;
    for (const auto [tag, probability] : std::views::enumerate(tag_probabilities(rows.row(i), calibration))) {
      const double against = std::abs(probability - sample.target[tag]);
      if (against > kLikelyEnough) suggested[tag] = 1 - suggested[tag];
      doubt = std::max(doubt, against);
    }
    if (suggested != sample.target)
      ranking.insert(
          {doubt, {sample.source.path, task.label_of(sample), tags_text(task.classes().names, suggested), doubt}});
  }
  return ranking;
}

Ranking suspect_numbers(const Task& task, const HeldOut& held_out, const Tensor& targets) {
  const Array rows = array_of(held_out.outputs);
  const Tensor gaps = (held_out.outputs - targets).abs().flatten();
  const double far_off = kFarOff * gaps.median().item<double>();
  Ranking ranking;
  for (const auto& [i, sample] : std::views::enumerate(held_out.samples)) {
    const auto gap = gaps[i].item<double>();
    if (gap <= far_off) continue;
    const std::string suggested = number_text(task.answer(rows.row(i), {}, 1).value.value_or(0));
    ranking.insert({gap, {sample.source.path, task.label_of(sample), suggested, gap / (gap + far_off)}});
  }
  return ranking;
}

std::optional<Ranking> ranked(const Task& task, const Tensor& features, std::span<const Sample> samples) {
  const auto objective = make_objective(task.kind(), task.outputs());
  if (task.kind() == TaskKind::multiclass) {
    const Tensor probabilities = probabilities_despite_wrong_labels(*objective, features, samples);
    return probabilities.defined() ? std::optional(suspect_classes(task, array_of(probabilities), samples))
                                   : std::nullopt;
  }
  const auto [choice, held_out] = choose_linear_head(*objective, features, samples, {}, [] {});
  if (!choice.score) return std::nullopt;
  const Tensor targets = objective->targets_of(held_out.samples);
  return task.kind() == TaskKind::regression
             ? suspect_numbers(task, held_out, targets)
             : suspect_tags(task, held_out, objective->calibrate(held_out.outputs, targets));
}

}  // namespace

std::optional<std::vector<SuspectLabel>> find_suspects(const Task& task, const Tensor& features,
                                                       std::span<const Sample> samples) {
  return ranked(task, features, samples).transform([](const Ranking& ranking) {
    return ranking | std::views::values | std::ranges::to<std::vector>();
  });
}

}  // namespace vit
