#include "report/run_report.h"

#include "base/error.h"
#include "checkpoint/run_folder.h"
#include "report/score_page.h"

namespace vit {
namespace {

constexpr double kFewestSecondsBetween = 3;
constexpr double kShareOfTime = 0.01;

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

}  // namespace

void RunReport::update(const RunRecord& record) {
  if (!record.finished && !record.stopped &&
      since_written_.seconds() < std::max(kFewestSecondsBetween, last_seconds_ / kShareOfTime))
    return;
  const Stopwatch watch;
  const fs::path folder = record.folder;
  const TrainResult& result = record.result;
  const ScorePage page{
      .title = absolute_path(folder).filename(),
      .summary = fmt::format("{} classes, {} training images, {} skipped. Ran on {}.", result.classes.size(),
                             result.train_images, result.skipped, record.runtime),
      .command = command_,
      .settings = record.settings,
      .finished = record.finished,
      .scores = record.scores,
      .history = record.history,
      .views = record.views};
  write_file(folder / kMetricsFile, metrics_csv(record.history), record.finished);
  write_file(folder / kReportFile, page.html(), record.finished);
  (events_ ? *events_ : events_.emplace(folder)).update(record.history);
  seconds_ += last_seconds_ = watch.seconds();
  since_written_ = {};
}

}  // namespace vit
