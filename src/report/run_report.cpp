#include "report/run_report.h"

#include <algorithm>

#include "base/error.h"
#include "store/run_folder.h"

namespace vit {
namespace {

constexpr double kFewestSecondsBetween = 3;
constexpr double kShareOfTime = 0.01;

std::string metrics_csv(const History& history) {
  std::vector<std::string> columns{
      "epoch", "lr", "train_loss", "train_accuracy", "eval_loss", "eval_accuracy", "holdout_accuracy"};
  for (const auto& [step, figures] : history) {
    for (const auto& [name, value] : figures) {
      if (std::ranges::count(columns, name) == 0) columns.push_back(name);
    }
  }
  std::string text = fmt::format("step,{}\n", fmt::join(columns, ","));
  for (const auto& [step, figures] : history) {
    text += std::to_string(step);
    for (const std::string& column : columns)
      text += figures.contains(column) ? fmt::format(",{:.7g}", figures.at(column)) : ",";
    text += '\n';
  }
  return text;
}

}  // namespace

void RunReport::update(const Observations& observations, RunState state) {
  const bool due = since_written_.seconds() >= std::max(kFewestSecondsBetween, last_seconds_ / kShareOfTime);
  if (state == RunState::running && !due) return;
  const Stopwatch watch;
  const auto& [folder, summary, command, settings] = heading_;
  const bool finished = state == RunState::finished;
  const ScorePage page{fmt::format("{}, run {}", fs::path(settings.data.path).filename().string(),
                                   absolute_path(folder).filename().string()),
                       summary, command, settings, finished};
  write_file(folder / kMetricsFile, metrics_csv(observations.history), /*durable=*/finished);
  write_file(folder / kReportFile, page.html(observations), /*durable=*/finished);
  (events_ ? *events_ : events_.emplace(folder)).update(observations.history);
  seconds_ += last_seconds_ = watch.seconds();
  since_written_ = {};
}

}  // namespace vit
