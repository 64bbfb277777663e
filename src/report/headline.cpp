#include "report/headline.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "metrics/scores.h"

namespace vit {
namespace {

std::vector<std::string> number_lines(const NumberScores& numbers, const std::string& scope) {
  std::vector<std::string> lines{fmt::format("Mean error {} {}; always answering the median gives {}",
                                             number_text(numbers.mae), scope, number_text(numbers.baseline_mae))};
  if (numbers.interval_coverage)
    lines.push_back(fmt::format("Its 90% intervals hold the truth for {} of them", percent(numbers.interval_coverage)));
  return lines;
}

std::string tag_line(const TagScores& tags, const std::string& scope) {
  return fmt::format("Mean average precision {} {}, where chance gives {}; F1 {} over all tags, and {} averaged by tag",
                     percent(tags.mean_average_precision), scope, percent(tags.baseline_average_precision),
                     percent(tags.micro_f1), percent(tags.macro_f1));
}

std::vector<std::string> score_lines(const TrainResult& result) {
  const Evaluation* headline = headline_of(result);
  if (headline == nullptr)  // An earlier command finished the run, or it has no score.
    return result.accuracy ? std::vector{fmt::format("Accuracy {}", percent(result.accuracy))}
                           : std::vector<std::string>();
  return headline_lines(*headline, result.cross_validation
                                       ? fmt::format("cross-validated on {} images", headline->images)
                                       : fmt::format("on {} evaluation images", headline->images));
}

}  // namespace

std::string percent(std::optional<double> share) { return share ? fmt::format("{:.1f}%", 100 * *share) : "-"; }

const Evaluation* headline_of(const TrainResult& result) {
  const std::optional<Evaluation>& chosen = result.cross_validation ? result.cross_validation : result.evaluation;
  return chosen ? &*chosen : nullptr;
}

std::vector<std::string> headline_lines(const Evaluation& evaluation, const std::string& scope) {
  if (evaluation.numbers) return number_lines(*evaluation.numbers, scope);
  std::vector<std::string> unscored;
  for (const ClassScore& score : evaluation.per_class) {
    if (score.images == 0) unscored.push_back(printable(score.label));
  }
  const size_t scored = evaluation.per_class.size() - unscored.size();
  const double even_guess = 1 / static_cast<double>(scored);
  const auto sizes = evaluation.per_class | std::views::transform(&ClassScore::images) | std::ranges::to<std::vector>();

  std::vector<std::string> lines;
  if (evaluation.tags) {
    lines.push_back(tag_line(*evaluation.tags, scope));
  } else if (is_skewed(sizes)) {
    lines.push_back(fmt::format("Balanced accuracy {} {} (95% interval {} to {}); accuracy {}",
                                percent(evaluation.balanced_accuracy), scope, percent(evaluation.balanced_low),
                                percent(evaluation.balanced_high), percent(evaluation.accuracy)));
  } else {
    lines.push_back(fmt::format("Accuracy {} {} (95% interval {} to {}); balanced accuracy {}",
                                percent(evaluation.accuracy), scope, percent(evaluation.accuracy_low),
                                percent(evaluation.accuracy_high), percent(evaluation.balanced_accuracy)));
  }
  if (!unscored.empty()) {
    lines.push_back(fmt::format("That covers {} of the {} {}, and leaves out {}", scored, evaluation.per_class.size(),
                                evaluation.tags ? "tags" : "classes", first_few(unscored)));
  }
  const bool beats_guessing =
      evaluation.accuracy_low > evaluation.baseline_accuracy || evaluation.balanced_low > even_guess;
  if (!evaluation.tags && scored > 1 && !beats_guessing) {
    const bool looks_better = evaluation.accuracy > evaluation.baseline_accuracy + 0.1;
    lines.push_back(
        fmt::format("{} always answering `{}`, which scores {}",
                    looks_better ? "On so few images, that may be no better than" : "That is no better than",
                    printable(std::ranges::max(evaluation.per_class, {}, &ClassScore::images).label),
                    percent(evaluation.baseline_accuracy)));
  }
  return lines;
}

std::vector<std::string> headline_lines(const TrainResult& result) {
  std::vector<std::string> lines = score_lines(result);
  for (const auto& [label, threshold, images, recall, false_alarms] : result.thresholds) {
    lines.push_back(
        fmt::format("`{}` is answered from a probability of {:.3g}. That catches {} of its {} held-out images, with "
                    "false alarms on {} of the others",
                    printable(label), threshold, percent(recall), images, percent(false_alarms)));
  }
  const Evaluation* headline = headline_of(result);
  if (headline != nullptr && !headline->rare_classes.empty() && result.thresholds.empty())
    lines.emplace_back(
        "To catch more of a rare class, train with --recall CLASS=0.9; the report shows what that costs");
  return lines;
}

}  // namespace vit
