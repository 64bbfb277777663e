#include "report/score_page.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <numeric>
#include <ranges>
#include <set>

#include "base/text.h"
#include "config/config.h"
#include "report/chart.h"
#include "report/headline.h"
#include "report/page.h"
#include "report/printing.h"

namespace vit {
namespace {

using nlohmann::json;

/// Up to this many classes, the matrix has room for level headings.
constexpr size_t kRoomyMatrix = 6;
constexpr size_t kLargestMatrix = 20;
/// A sparser band of confidence joins the next, or its point would be noise.
constexpr int64_t kFewestInPoint = 10;
constexpr int64_t kConfusionsShown = 10;
/// Fewer show no course.
constexpr size_t kFewestPoints = 3;

constexpr std::string_view kBody =
#include "report.html.inc"
    ;

Series series_of(const History& history, const std::string& name, std::string title) {
  Series series{std::move(title)};
  for (const auto& [step, figures] : history) {
    if (const auto found = figures.find(name); found != figures.end()) series.points.emplace_back(step, found->second);
  }
  return series;
}

void add_chart(const char* title, const char* how_to_read, const std::vector<Series>& series, Unit across, Unit up,
               json& data) {
  if (series.front().points.size() < kFewestPoints) return;
  data["charts"].emplace_back(line_chart(title, series, across, up))["note"] = how_to_read;
}

void add_reliability_chart(const Scores& scores, json& data) {
  Series model{"this model"};
  Tally point;
  for (const Tally& band : scores.reliability) {
    point = {point.images + band.images, point.correct + band.correct, point.confidence + band.confidence};
    if (point.images < (&band == &scores.reliability.back() ? 1 : kFewestInPoint)) continue;
    model.points.emplace_back(point.confidence / static_cast<double>(point.images),
                              share_of(point.correct, point.images));
    point = {};
  }
  add_chart(
      "Can its confidence be trusted?",
      "How often it is right, by how sure it says it is. Below the straight line it is too sure; above, too modest.",
      {model, {"honest", {{0, 0}, {1, 1}}}}, Unit::confidence, Unit::share, data);
}

/// The classes that occur at all, or if those are too many, the ones in the commonest confusions.
std::set<size_t> matrix_classes(const Evaluation& evaluation, bool& partial) {
  std::set<size_t> shown;
  for (size_t c = 0; c < evaluation.per_class.size(); ++c) {
    if (evaluation.per_class[c].images > 0 || evaluation.per_class[c].precision) shown.insert(c);
  }
  partial = shown.size() > kLargestMatrix;
  if (!partial) return shown;
  shown.clear();
  for (const Confusion& confusion : commonest_confusions(evaluation)) {
    if (shown.size() + 2 <= kLargestMatrix) shown.insert({confusion.truth, confusion.guess});
  }
  return shown;
}

json matrix_data(const Evaluation& evaluation) {
  bool partial = false;
  const auto shown = matrix_classes(evaluation, partial);
  std::map<std::pair<size_t, size_t>, int64_t> counts;
  for (const auto& [truth, guess, images] : evaluation.cells) counts[{truth, guess}] = images;
  json rows = json::array();
  for (const size_t truth : shown) {
    json cells = json::array();
    for (const size_t guess : shown) {
      const int64_t images = counts[{truth, guess}];
      json& cell = cells.emplace_back();
      if (images == 0) continue;
      const auto opacity = static_cast<int>(40 + 150 * share_of(images, evaluation.per_class[truth].images));
      cell = {{"images", images},
              {"guess", evaluation.per_class[guess].label},
              {"colour", fmt::format("{}{:02x}", truth == guess ? "#2a9d6f" : "#d9661f", opacity)}};
    }
    rows.push_back({{"name", evaluation.per_class[truth].label}, {"cells", cells}});
  }
  return {{"rows", rows}, {"partial", partial}, {"dense", partial || shown.size() > kRoomyMatrix}};
}

json mistakes_data(const Scores& scores, const PixelReading& reading) {
  std::vector<Source> files;
  for (const Mistake& mistake : scores.mistakes) files.push_back(mistake.source);
  const auto urls = thumbnails(files, reading);
  json mistakes = json::array();
  for (size_t i = 0; i < files.size(); ++i) {
    const Mistake& mistake = scores.mistakes[i];
    mistakes.push_back({{"picture", urls[i]},
                        {"file", short_path(files[i].path)},
                        {"truth", mistake.truth},
                        {"guess", mistake.guess},
                        {"confidence", mistake.confidence}});
  }
  return mistakes;
}

json weakest_first(std::vector<ClassScore> classes) {
  std::ranges::stable_sort(
      classes, {}, [](const ClassScore& score) { return score.average_precision.value_or(score.recall.value_or(2)); });
  json rows = json::array();
  for (const ClassScore& score : classes) {
    rows.push_back({{"name", score.label},
                    {"images", score.images},
                    {"precision", or_null(score.precision)},
                    {"recall", or_null(score.recall)},
                    {"average_precision", or_null(score.average_precision)}});
  }
  return rows;
}

json tags_data(const TagScores& tags, const Evaluation& evaluation) {
  return {{"mean_average_precision", tags.mean_average_precision},
          {"baseline", tags.baseline_average_precision},
          {"micro_f1", tags.micro_f1},
          {"exact_match", tags.exact_match},
          {"rows", weakest_first(evaluation.per_class)}};
}

json numbers_data(const NumberScores& numbers, std::span<const NumberBand> bands) {
  json data{{"mae", number_text(numbers.mae)},
            {"baseline", number_text(numbers.baseline_mae)},
            {"r2", or_null(numbers.r2)},
            {"coverage", or_null(numbers.interval_coverage)}};
  for (const auto& [truths, images, mean_answer, mae] : bands) {
    const std::string range =
        number_text(truths.low) + (truths.high > truths.low ? " to " + number_text(truths.high) : "");
    data["rows"].push_back(
        {{"truths", range}, {"images", images}, {"answer", number_text(mean_answer)}, {"mae", number_text(mae)}});
  }
  return data;
}

json classes_data(const Evaluation& evaluation) {
  json data{{"images", evaluation.images},
            {"accuracy", evaluation.accuracy},
            {"balanced", evaluation.balanced_accuracy},
            {"skewed", leads_with_balanced_accuracy(evaluation)},
            {"baseline", evaluation.baseline_accuracy},
            {"matrix", matrix_data(evaluation)},
            {"confusions", json::array()},
            {"trades", json::array()}};
  for (const Threshold& row : evaluation.thresholds) {
    data["thresholds"].push_back({{"threshold", row.min_confidence},
                                  {"images", row.images},
                                  {"share", share_of(row.images, evaluation.images)},
                                  {"accuracy", or_null(row.accuracy)}});
  }
  data["classes"] = weakest_first(evaluation.per_class);
  for (const auto& [label, threshold, images, recall, false_alarms] : evaluation.rare_classes) {
    json& trades = data["trades"];
    if (trades.empty() || trades.back()["name"] != label) trades.push_back({{"name", label}, {"images", images}});
    trades.back()["rows"].push_back({{"threshold", fmt::format("{:.3g}", threshold)},
                                     {"caught", std::llround(recall * static_cast<double>(images))},
                                     {"false_alarms", false_alarms}});
  }
  for (const Confusion& confusion : commonest_confusions(evaluation) | std::views::take(kConfusionsShown)) {
    data["confusions"].push_back({{"truth", evaluation.per_class[confusion.truth].label},
                                  {"guess", evaluation.per_class[confusion.guess].label},
                                  {"images", confusion.images}});
  }
  return data;
}

void add_training_charts(const History& history, TaskKind task, json& data) {
  add_chart(
      "Loss",
      "How wrong the model was as it learned; lower is better. If the evaluation line turns upwards, it has begun to "
      "learn its training images by heart.",
      {series_of(history, "train_loss", "training"), series_of(history, "eval_loss", "evaluation")}, Unit::step,
      Unit::number, data);
  constexpr std::array kNamesAndTitles{std::pair{"accuracy", "Accuracy"}, std::pair{"exact_match", "All tags right"},
                                       std::pair{"r2", "Variance explained"}};
  const auto [name, title] = kNamesAndTitles.at(static_cast<size_t>(task));
  std::vector<Series> lines;
  for (const auto& [prefix, part] :
       {std::pair{"train_", "training"}, {"eval_", "evaluation"}, {"holdout_", "held out"}}) {
    Series& line = lines.emplace_back(series_of(history, std::string(prefix) + name, part));
    for (auto& [step, share] : line.points) share = std::max(share, 0.0);
  }
  add_chart(title,
            "Higher is better. If it still rises at the end on images that were not trained on, more time would help.",
            lines, Unit::step, Unit::share, data);
}

void add_scores(const Scores& scores, const PixelReading& reading, json& data) {
  const Evaluation& evaluation = scores.evaluation;
  data["mistakes"] = mistakes_data(scores, reading);
  if (evaluation.seen_in_training > 0)
    data["seen"] = {{"images", evaluation.seen_in_training}, {"unseen_accuracy", or_null(evaluation.unseen_accuracy)}};
  if (evaluation.tags) {
    data["tags"] = tags_data(*evaluation.tags, evaluation);
  } else if (evaluation.numbers) {
    data["numbers"] = numbers_data(*evaluation.numbers, scores.bands);
  } else {
    data["scores"] = classes_data(evaluation);
    add_reliability_chart(scores, data);
  }
}

}  // namespace

std::string ScorePage::html(const Observations& observations) const {
  const auto& [history, scores, views, headline, advice, history_is_of_the_model] = observations;
  json data{{"title", title},          {"headline", headline},     {"advice", advice},
            {"summary", summary},      {"command", command},       {"settings", valid_utf8(to_yaml(settings))},
            {"charts", json::array()}, {"mistakes", json::array()}};
  if (!finished) data["unfinished"] = true;
  data["has_thresholds"] = !settings.train.recall.empty() && settings.data.task == TaskKind::multiclass;
  if (scores) add_scores(*scores, settings.preprocess.reading, data);
  if (history_is_of_the_model) add_training_charts(history, settings.data.task.value_or(TaskKind::multiclass), data);
  data["views_are_partial"] = history_is_of_the_model && settings.adapt.enabled && settings.adapt.patch_share < 1 &&
                              !series_of(history, "train_loss", "").points.empty();
  for (const auto& [image, label] : views) data["views"].push_back({{"picture", data_url(image)}, {"label", label}});
  return render_page(kBody, data);
}

}  // namespace vit
