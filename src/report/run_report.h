#pragma once

#include "base/stopwatch.h"
#include "report/event_file.h"

namespace vit {

/// Keeps a run's metrics.csv, report.html and event file up to date.
class RunReport {
 public:
  explicit RunReport(std::string command) : command_(std::move(command)) {}

  /// Writes when the run has finished or stopped, and otherwise as often as costs it a hundredth of its time.
  void update(const RunRecord& record);

  /// All the time that writing has taken.
  double seconds() const { return seconds_; }

 private:
  std::string command_;
  std::optional<EventFile> events_;
  Stopwatch since_written_;
  double last_seconds_ = 0;
  double seconds_ = 0;
};

}  // namespace vit
