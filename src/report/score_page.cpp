#include "report/score_page.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <numeric>
#include <ranges>
#include <set>

#include "base/text.h"
#include "config/config.h"
#include "report/chart.h"
#include "report/page.h"

namespace vit {
namespace {

using nlohmann::json;

/// Up to this many classes, the matrix has room for level headings.
constexpr size_t kRoomyMatrix = 6;
constexpr size_t kLargestMatrix = 100;
/// A sparser band of confidence joins the next, or its point would be noise.
constexpr int64_t kFewestInPoint = 10;
constexpr int64_t kConfusionsShown = 100;

constexpr std::string_view kBody =
#include "report.html.inc"
    ;

json or_null(std::optional<double> value) { return value ? json(*value) : json(); }

double ratio(int64_t part, int64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

Series series_of(const History& history, const std::string& name, std::string title) {
  Series series{std::move(title)};
  for (const auto& [step, figures] : history) {
    if (const auto found = figures.find(name); found != figures.end()) series.points.emplace_back(step, found->second);
  }
  return series;
}

json reliability_chart(const Scores& scores) {
  Series model{"this model"};
  Tally point;
  for (const Tally& band : scores.reliability) {
    point = {point.images + band.images, point.correct + band.correct, point.confidence + band.confidence};
    if (point.images < (&band == &scores.reliability.back() ? 1 : kFewestInPoint)) continue;
    model.points.emplace_back(point.confidence / static_cast<double>(point.images), ratio(point.correct, point.images));
    point = {};
  }
  return line_chart("Reliability", {model, {"honest", {{0, 0}, {1, 1}}}}, Unit::confidence, Unit::share);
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
      const auto opacity = static_cast<int>(40 + 150 * ratio(images, evaluation.per_class[truth].images));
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

json scores_data(const Scores& scores, const PixelReading& reading) {
  const Evaluation& evaluation = scores.evaluation;
  json data{{"images", evaluation.images},
            {"accuracy", evaluation.accuracy},
            {"low", evaluation.accuracy_low},
            {"high", evaluation.accuracy_high},
            {"balanced", evaluation.balanced_accuracy},
            {"baseline", evaluation.baseline_accuracy},
            {"calibration_error", evaluation.calibration_error},
            {"seen", evaluation.seen_in_training},
            {"unseen_accuracy", or_null(evaluation.unseen_accuracy)},
            {"matrix", matrix_data(evaluation)},
            {"confusions", json::array()},
            {"mistakes", mistakes_data(scores, reading)}};
  for (const Threshold& row : evaluation.thresholds) {
    data["thresholds"].push_back({{"threshold", row.min_confidence},
                                  {"images", row.images},
                                  {"share", ratio(row.images, evaluation.images)},
                                  {"accuracy", or_null(row.accuracy)}});
  }
  std::vector<ClassScore> classes = evaluation.per_class;
  std::ranges::stable_sort(classes, {}, [](const ClassScore& score) { return score.recall.value_or(2); });
  for (const ClassScore& score : classes) {
    data["classes"].push_back({{"name", score.label},
                               {"images", score.images},
                               {"precision", or_null(score.precision)},
                               {"recall", or_null(score.recall)}});
  }
  for (const Confusion& confusion : commonest_confusions(evaluation) | std::views::take(kConfusionsShown)) {
    data["confusions"].push_back({{"truth", evaluation.per_class[confusion.truth].label},
                                  {"guess", evaluation.per_class[confusion.guess].label},
                                  {"images", confusion.images}});
  }
  return data;
}

}  // namespace

std::string ScorePage::html(const Observations& observations) const {
  const auto& [history, scores, views, headline] = observations;
  json data{{"title", title},
            {"headline", headline},
            {"summary", summary},
            {"command", command},
            {"settings", valid_utf8(to_yaml(settings))},
            {"charts", json::array()}};
  if (!finished) data["unfinished"] = true;
  if (const Series loss = series_of(history, "train_loss", "training"); !loss.points.empty()) {
    data["charts"] = {
        line_chart("Loss", {loss, series_of(history, "eval_loss", "evaluation")}, Unit::step, Unit::number),
        line_chart("Accuracy",
                   {series_of(history, "train_accuracy", "training"), series_of(history, "eval_accuracy", "evaluation"),
                    series_of(history, "holdout_accuracy", "held out")},
                   Unit::step, Unit::share)};
  }
  if (scores && !scores->evaluation.cells.empty()) {  // These panels are about one class for each image.
    data["scores"] = scores_data(*scores, settings.preprocess.reading);
    data["charts"].push_back(reliability_chart(*scores));
  }
  for (const auto& [image, label] : views) data["views"].push_back({{"picture", data_url(image)}, {"label", label}});
  return render_page(kBody, data);
}

}  // namespace vit
