// What `vit train` and `vit eval` print.

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "report/headline.h"
#include "report/printing.h"
#include "vit/render.h"

namespace vit {
namespace {

/// A wider matrix would not fit a terminal; the commonest confusions stand in for it.
constexpr size_t kLargestMatrix = 20;

std::string lines(const std::vector<std::string>& sentences) {
  return sentences.empty() ? "" : line("{}", fmt::join(sentences, "\n"));
}

std::string confusion_text(const Evaluation& result, size_t name_width) {
  const auto name = [&](size_t index) { return printable(result.per_class[index].label); };
  const size_t classes = result.per_class.size();
  std::string text;
  if (classes <= kLargestMatrix) {
    const size_t width = std::max<size_t>(3, std::to_string(result.images).size()) + 1;
    text += line("\nConfusion matrix: a row for each true class, a column for each predicted one");
    std::string header;
    for (size_t c = 0; c < classes; ++c) header += fmt::format("{:>{}}", fmt::format("#{}", c + 1), width);
    text += line("{:{}}{}", "", name_width + 4, header);
    for (size_t c = 0; c < classes; ++c)
      text += line("#{:<3}{:{}}{:>{}}", c + 1, name(c), name_width, fmt::join(result.confusion[c], ""), width);
    return text;
  }
  const auto confusions = commonest_confusions(result);
  if (!confusions.empty()) text += line("\nCommonest confusions (--json has the whole matrix)");
  for (const auto& [truth, guess, images] : confusions | std::views::take(kRowsShown))
    text += line("{:6}  {} taken for {}", images, name(truth), name(guess));
  return text;
}

/// Adds a member, whose value is text already, to an object's text.
std::string with_member(std::string object, const char* key, const std::string& value) {
  object.resize(object.rfind('}'));
  return object.append(",\"").append(key).append("\":").append(value).append("}\n");
}

/// As text, because a tree of thousands by thousands of numbers would take gigabytes.
std::string matrix_json(const Evaluation& result) {
  std::string text = "[";
  auto cell = result.cells.begin();
  for (size_t truth = 0; truth < result.per_class.size(); ++truth) {
    std::vector<int64_t> row(result.per_class.size());
    for (; cell != result.cells.end() && cell->truth == truth; ++cell) row[cell->guess] = cell->images;
    text += fmt::format("{}[{}]", truth > 0 ? "," : "", fmt::join(row, ","));
  }
  text += ']';
  return text;
}

Json trade_json(const Trade& trade) {
  return {{"label", trade.label},
          {"threshold", trade.threshold},
          {"images", trade.images},
          {"recall", trade.recall},
          {"false_alarms", trade.false_alarms}};
}

Json class_json(const ClassScore& score) {
  return {{"label", score.label},
          {"images", score.images},
          {"precision", or_null(score.precision)},
          {"recall", or_null(score.recall)}};
}

Json tag_json(const ClassScore& score) {
  Json json = class_json(score);
  json.update({{"f1", or_null(score.f1)}, {"average_precision", or_null(score.average_precision)}});
  return json;
}

Json task_json(const Evaluation& result) {
  if (const auto& numbers = result.numbers) {
    return {{"mae", numbers->mae},
            {"rmse", numbers->rmse},
            {"r2", or_null(numbers->r2)},
            {"baseline_mae", numbers->baseline_mae},
            {"interval_coverage", or_null(numbers->interval_coverage)}};
  }
  if (const auto& tags = result.tags) {
    return {{"mean_average_precision", tags->mean_average_precision},
            {"baseline_average_precision", tags->baseline_average_precision},
            {"micro_f1", tags->micro_f1},
            {"macro_f1", tags->macro_f1},
            {"exact_match", tags->exact_match},
            {"loss", result.loss},
            {"per_class", json_list(result.per_class, tag_json)}};
  }
  const Json thresholds = json_list(result.thresholds, [](const Threshold& row) {
    return Json{{"min_confidence", row.min_confidence}, {"images", row.images}, {"accuracy", or_null(row.accuracy)}};
  });
  return {{"accuracy", result.accuracy},
          {"balanced_accuracy", result.balanced_accuracy},
          {"accuracy_interval", {result.accuracy_low, result.accuracy_high}},
          {"balanced_accuracy_interval", {result.balanced_low, result.balanced_high}},
          {"unseen_accuracy", or_null(result.unseen_accuracy)},
          {"baseline_accuracy", result.baseline_accuracy},
          {"loss", result.loss},
          {"calibration_error", result.calibration_error},
          {"thresholds", thresholds},
          {"rare_classes", json_list(result.rare_classes, trade_json)},
          {"per_class", json_list(result.per_class, class_json)}};
}

std::string evaluation_json(const Evaluation& result) {
  Json figures{{"images", result.images}, {"skipped", result.skipped}, {"seen_in_training", result.seen_in_training}};
  if (result.unfamiliar) figures["unfamiliar"] = *result.unfamiliar;
  figures.update(task_json(result));
  return result.cells.empty() ? json_line(figures) : with_member(json_line(figures), "confusion", matrix_json(result));
}

std::string notes_text(const Evaluation& evaluation) {
  std::string text;
  if (evaluation.skipped > 0) text += line("Skipped {} that could not be read", evaluation.skipped);
  if (evaluation.unfamiliar > 0)
    text += line("Unlike anything that the model was trained on: {}", evaluation.unfamiliar.value_or(0));
  if (evaluation.seen_in_training == evaluation.images) return text + line("The model was trained on all of them");
  if (evaluation.seen_in_training == 0) return text;
  text += fmt::format("The model was trained on {} of them", evaluation.seen_in_training);
  if (evaluation.unseen_accuracy) {
    text += fmt::format("; on the other {}, accuracy is {}", evaluation.images - evaluation.seen_in_training,
                        percent(evaluation.unseen_accuracy));
  }
  return text + '\n';
}

std::string run_text(const TrainResult& result) {
  std::string text = lines(headline_lines(result));
  if (!result.advice.empty()) text += line("\nNext:\n  - {}\n", fmt::join(result.advice, "\n  - "));
  return text + line("Report: {}", printable(result.report)) + line("Model: {}", printable(result.checkpoint));
}

}  // namespace

std::string render(const TrainResult& result, Format format) {
  if (format != Format::json) return run_text(result);
  const Evaluation* headline = result.accuracy ? headline_of(result) : nullptr;
  const Json figures{
      {"checkpoint", result.checkpoint},
      {"report", result.report},
      {"task", result.task},
      {"classes", result.classes},
      {"train_images", result.train_images},
      {"eval_images", result.eval_images},
      {"skipped", result.skipped},
      {"steps", result.steps},
      {"accuracy", or_null(result.accuracy)},
      {"accuracy_interval", headline != nullptr ? Json{headline->accuracy_low, headline->accuracy_high} : Json()},
      {"balanced_accuracy", headline != nullptr ? Json(headline->balanced_accuracy) : Json()},
      {"classes_scored", result.classes_scored},
      {"cross_validated_accuracy", or_null(result.cross_validated_accuracy)},
      {"thresholds", json_list(result.thresholds, trade_json)},
      {"labels_are_guesses", result.labels_are_guesses},
      {"advice", result.advice},
      {"predict_seconds", result.predict_seconds},
      {"images_per_second", result.images_per_second},
      {"data_share", result.data_share},
      {"report_seconds", result.report_seconds}};
  const std::string metrics = result.evaluation ? evaluation_json(*result.evaluation) : "null";
  return with_member(json_line(figures), "metrics", std::string(trim(metrics)));
}

std::string render(const Evaluation& evaluation, Format format) {
  if (format == Format::json) return evaluation_json(evaluation);
  std::string text = lines(headline_lines(evaluation, fmt::format("on {} images", evaluation.images)));
  text += notes_text(evaluation);
  if (evaluation.numbers) return text;
  size_t width = 5;
  for (const ClassScore& score : evaluation.per_class) width = std::clamp<size_t>(score.label.size(), width, 40);
  text += line("\n{:{}}  images  precision  recall{}", evaluation.tags ? "tag" : "class", width,
               evaluation.tags ? "  average precision" : "");
  for (const ClassScore& score : evaluation.per_class) {
    if (score.images == 0 && !score.precision) continue;
    text += line("{:{}}  {:6}  {:>9}  {:>6}{}", printable(score.label), width, score.images, percent(score.precision),
                 percent(score.recall), evaluation.tags ? fmt::format("{:>19}", percent(score.average_precision)) : "");
  }
  return evaluation.tags ? text : text + confusion_text(evaluation, width);
}

}  // namespace vit
