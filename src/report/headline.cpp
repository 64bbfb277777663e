#include "report/headline.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace vit {
namespace {

/// Where always guessing the largest class scores this much above an even guess, accuracy says little of the others.
constexpr double kSkew = 0.2;

}  // namespace

std::string percent(std::optional<double> share) { return share ? fmt::format("{:.1f}%", 100 * *share) : "-"; }

const Evaluation* headline_of(const TrainResult& result) {
  const std::optional<Evaluation>& chosen = result.cross_validation ? result.cross_validation : result.evaluation;
  return chosen ? &*chosen : nullptr;
}

std::vector<std::string> headline_lines(const Evaluation& evaluation, const std::string& scope) {
  std::vector<std::string> unscored;
  for (const ClassScore& score : evaluation.per_class) {
    if (score.images == 0) unscored.push_back(printable(score.label));
  }
  const size_t scored = evaluation.per_class.size() - unscored.size();
  const double even_guess = 1 / static_cast<double>(scored);
  const bool skewed = evaluation.baseline_accuracy >= even_guess + kSkew;

  std::vector<std::string> lines;
  if (skewed) {
    lines.push_back(fmt::format("Balanced accuracy {} {} (95% interval {} to {}); accuracy {}",
                                percent(evaluation.balanced_accuracy), scope, percent(evaluation.balanced_low),
                                percent(evaluation.balanced_high), percent(evaluation.accuracy)));
  } else {
    lines.push_back(fmt::format("Accuracy {} {} (95% interval {} to {}); balanced accuracy {}",
                                percent(evaluation.accuracy), scope, percent(evaluation.accuracy_low),
                                percent(evaluation.accuracy_high), percent(evaluation.balanced_accuracy)));
  }
  if (!unscored.empty()) {
    lines.push_back(fmt::format("That covers {} of the {} classes, and leaves out {}", scored,
                                evaluation.per_class.size(), first_few(unscored)));
  }
  const bool beats_guessing =
      evaluation.accuracy_low > evaluation.baseline_accuracy || evaluation.balanced_low > even_guess;
  if (scored > 1 && !beats_guessing) {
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
  const Evaluation* headline = headline_of(result);
  if (headline == nullptr)  // An earlier command finished the run, or it has no score.
    return result.accuracy ? std::vector{fmt::format("Accuracy {}", percent(result.accuracy))}
                           : std::vector<std::string>();
  return headline_lines(*headline, result.cross_validation
                                       ? fmt::format("cross-validated on {} images", headline->images)
                                       : fmt::format("on {} evaluation images", headline->images));
}

}  // namespace vit
