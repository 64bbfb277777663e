#include "report/headline.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/text.h"
#include "metrics/scores.h"

namespace vit {
namespace {

constexpr double kZ = 1.96;
constexpr size_t kWeakestNamed = 3;
/// A class that is this good is not worth naming, nor one with so few images that its score is chance.
constexpr double kStrongClass = 0.95;
constexpr int64_t kFewestToJudge = 3;

std::vector<std::string> number_lines(const NumberScores& numbers, int64_t images, const std::string& scope) {
  const double variance = std::max(0.0, numbers.rmse * numbers.rmse - numbers.mae * numbers.mae);
  const double doubt = kZ * std::sqrt(variance / static_cast<double>(images));
  std::vector<std::string> lines{
      fmt::format("Mean error {} {} (give or take {:.2g})", number_text(numbers.mae), scope, doubt),
      fmt::format("Always answering the median gives {}", number_text(numbers.baseline_mae))};
  if (numbers.interval_coverage)
    lines.push_back(fmt::format("Its 90% intervals hold the truth for {} of them", percent(numbers.interval_coverage)));
  return lines;
}

std::vector<std::string> tag_lines(const TagScores& tags, int64_t images, const std::string& scope) {
  const auto [low, high] = wilson_interval(tags.exact_match, static_cast<double>(images));
  return {fmt::format("All tags right: {} {} (likely {} to {})", percent(tags.exact_match), scope, percent(low),
                      percent(high)),
          fmt::format("Mean average precision {}, where chance gives {}", percent(tags.mean_average_precision),
                      percent(tags.baseline_average_precision))};
}

std::vector<std::string> score_lines(const TrainResult& result) {
  const Evaluation* headline = headline_of(result);
  if (headline == nullptr)  // An earlier command finished the run, or it has no score.
    return result.accuracy ? std::vector{fmt::format("Accuracy {}", percent(result.accuracy))}
                           : std::vector<std::string>();
  return headline_lines(*headline,
                        result.cross_validation
                            ? fmt::format("on {} images, each judged by a model trained on others", headline->images)
                            : fmt::format("on {} images that it was not trained on", headline->images));
}

}  // namespace

std::string percent(std::optional<double> share) { return share ? fmt::format("{:.1f}%", 100 * *share) : "-"; }

std::string milliseconds(double seconds) { return fmt::format("{:.{}f} ms", 1000 * seconds, seconds < 0.01 ? 1 : 0); }

bool leads_with_balanced_accuracy(const Evaluation& evaluation) {
  return !evaluation.tags && !evaluation.numbers &&
         is_skewed(evaluation.per_class | std::views::transform(&ClassScore::images) | std::ranges::to<std::vector>());
}

std::optional<std::string> weakest_line(const Evaluation& evaluation) {
  std::vector<ClassScore> weak = evaluation.per_class;
  std::erase_if(weak, [](const ClassScore& each) {
    return each.images < kFewestToJudge || each.recall.value_or(1) >= kStrongClass;
  });
  if (weak.empty()) return std::nullopt;
  std::ranges::stable_sort(weak, {}, &ClassScore::recall);
  std::vector<std::string> parts;
  for (const ClassScore& each : weak | std::views::take(kWeakestNamed)) {
    parts.push_back(fmt::format("{} ({:.0f} of {} found)", printable(each.label),
                                each.recall.value_or(0) * static_cast<double>(each.images), each.images));
  }
  return fmt::format("Weakest: {}", fmt::join(parts, ", "));
}

const Evaluation* headline_of(const TrainResult& result) {
  const std::optional<Evaluation>& chosen = result.cross_validation ? result.cross_validation : result.evaluation;
  return chosen ? &*chosen : nullptr;
}

std::vector<std::string> headline_lines(const Evaluation& evaluation, const std::string& scope) {
  if (evaluation.numbers) return number_lines(*evaluation.numbers, evaluation.images, scope);
  std::vector<std::string> unscored;
  for (const ClassScore& score : evaluation.per_class) {
    if (score.images == 0) unscored.push_back(printable(score.label));
  }
  const size_t scored = evaluation.per_class.size() - unscored.size();
  const double even_guess = 1 / static_cast<double>(scored);

  std::vector<std::string> lines;
  if (evaluation.tags) {
    lines = tag_lines(*evaluation.tags, evaluation.images, scope);
  } else if (leads_with_balanced_accuracy(evaluation)) {
    lines.push_back(fmt::format("Balanced accuracy {} {} (likely {} to {})", percent(evaluation.balanced_accuracy),
                                scope, percent(evaluation.balanced_low), percent(evaluation.balanced_high)));
    lines.push_back(fmt::format("That counts every class alike, since some are rare; plain accuracy is {}",
                                percent(evaluation.accuracy)));
  } else {
    lines.push_back(fmt::format("Accuracy {} {} (likely {} to {})", percent(evaluation.accuracy), scope,
                                percent(evaluation.accuracy_low), percent(evaluation.accuracy_high)));
  }
  if (!unscored.empty()) {
    lines.push_back(fmt::format("That covers {} of the {} {}, and leaves out {}", scored, evaluation.per_class.size(),
                                evaluation.tags ? "tags" : "classes", first_few(unscored)));
  }
  const bool beats_guessing =
      evaluation.accuracy_low > evaluation.baseline_accuracy || evaluation.balanced_low > even_guess;
  if (!evaluation.tags && scored > 1 && !beats_guessing) {
    const auto [score, baseline] = leads_with_balanced_accuracy(evaluation)
                                       ? std::pair(evaluation.balanced_accuracy, even_guess)
                                       : std::pair(evaluation.accuracy, evaluation.baseline_accuracy);
    const bool looks_better = score > baseline + 0.1;
    lines.push_back(fmt::format(
        "{} always answering `{}`, which scores {}",
        looks_better ? "On so few images, the model may be no better than" : "The model is no better than",
        printable(std::ranges::max(evaluation.per_class, {}, &ClassScore::images).label), percent(baseline)));
  }
  return lines;
}

std::vector<std::string> headline_lines(const TrainResult& result) {
  std::vector<std::string> lines = score_lines(result);
  if (result.labels_are_guesses) {
    lines.push_back(fmt::format("It was trained on labels that are guesses from the classes' names{}",
                                lines.empty() ? ", so there is no accuracy to report" : ""));
  }
  if (const Evaluation* headline = headline_of(result)) {
    if (const auto weakest = weakest_line(*headline)) lines.push_back(*weakest);
  }
  for (const auto& [label, threshold, images, recall, false_alarms] : result.thresholds) {
    lines.push_back(
        fmt::format("`{}` is answered from a probability of {:.3g}. In a trial on the training images, that caught {} "
                    "of its {}, with false alarms on {} of the others",
                    printable(label), threshold, percent(recall), images, percent(false_alarms)));
  }
  if (result.predict_seconds > 0)
    lines.push_back(fmt::format("One picture takes it {} on this machine", milliseconds(result.predict_seconds)));
  return lines;
}

}  // namespace vit
