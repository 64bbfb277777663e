#pragma once

#include "base/stopwatch.h"
#include "engine/events.h"

namespace vit {

/// Keeps a run's metrics.csv and report.html up to date.
class RunReport {
 public:
  explicit RunReport(std::string command) : command_(std::move(command)) {}

  /// Writes when the run has finished, and otherwise every few seconds.
  void update(const RunRecord& record);

 private:
  std::string command_;
  Stopwatch since_written_;
};

std::string metrics_csv(const History& history);
std::string report_html(const RunRecord& record, const std::string& command);

}  // namespace vit
