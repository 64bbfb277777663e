#include "report/run_report.h"

#include <inja/inja.hpp>

#include "base/error.h"
#include "base/text.h"
#include "checkpoint/run_folder.h"
#include "config/config.h"
#include "report/chart.h"

namespace vit {
namespace {

constexpr double kSecondsBetweenUpdates = 3;

constexpr std::string_view kPage =
#include "report.html.inc"
    ;

std::string percent(std::optional<double> share) { return share ? fmt::format("{:.1f}%", 100 * *share) : "–"; }

Series series_of(const History& history, const std::string& name, std::string title) {
  Series series{std::move(title)};
  for (const auto& [step, figures] : history) {
    if (const auto found = figures.find(name); found != figures.end()) series.points.emplace_back(step, found->second);
  }
  return series;
}

nlohmann::json evaluation_data(const Evaluation& evaluation) {
  nlohmann::json data{{"accuracy", percent(evaluation.accuracy)},
                      {"low", percent(evaluation.accuracy_low)},
                      {"high", percent(evaluation.accuracy_high)},
                      {"balanced", percent(evaluation.balanced_accuracy)}};
  for (const ClassScore& score : evaluation.per_class) {
    data["classes"].push_back({{"name", score.label},
                               {"images", score.images},
                               {"precision", percent(score.precision)},
                               {"recall", percent(score.recall)}});
  }
  return data;
}

}  // namespace

std::string metrics_csv(const History& history) {
  constexpr std::array kColumns{"epoch",           "lr", "train_loss", "train_accuracy", "eval_loss", "eval_accuracy",
                                "holdout_accuracy"};
  std::string text = fmt::format("step,{}\n", fmt::join(kColumns, ","));
  for (const auto& [step, figures] : history) {
    text += std::to_string(step);
    for (const auto* column : kColumns)
      text += figures.contains(column) ? fmt::format(",{:.7g}", figures.at(column)) : ",";
    text += '\n';
  }
  return text;
}

std::string report_html(const RunRecord& record, const std::string& command) {
  const History& history = record.history;
  nlohmann::json data{{"name", valid_utf8(fs::path(record.folder).filename().string())},
                      {"finished", record.finished},
                      {"classes", record.result.classes.size()},
                      {"train_images", record.result.train_images},
                      {"eval_images", record.result.eval_images},
                      {"skipped", record.result.skipped},
                      {"runtime", record.runtime},
                      {"command", valid_utf8(command)},
                      {"settings", valid_utf8(to_yaml(record.settings))},
                      {"charts", nlohmann::json::array()}};
  if (record.evaluation) data["evaluation"] = evaluation_data(*record.evaluation);
  if (history.size() > 1) {
    data["charts"] = {
        line_chart("Loss",
                   {series_of(history, "train_loss", "training"), series_of(history, "eval_loss", "evaluation")},
                   false),
        line_chart("Accuracy",
                   {series_of(history, "train_accuracy", "training"), series_of(history, "eval_accuracy", "evaluation"),
                    series_of(history, "holdout_accuracy", "held out")},
                   true)};
  }
  inja::Environment templates;
  templates.set_html_autoescape(true);
  return templates.render(kPage, data);
}

void RunReport::update(const RunRecord& record) {
  if (!record.finished && since_written_.seconds() < kSecondsBetweenUpdates) return;
  const fs::path folder = record.folder;
  write_file(folder / kMetricsFile, metrics_csv(record.history), record.finished);
  write_file(folder / kReportFile, report_html(record, command_), record.finished);
  since_written_ = {};
}

}  // namespace vit
