#pragma once

#include "base/stopwatch.h"
#include "report/event_file.h"
#include "report/score_page.h"

namespace vit {

/// What stays the same through a run.
struct RunHeading {
  fs::path folder;
  std::string summary;
  std::string command;
  Settings settings;
};

enum class RunState : uint8_t { running, stopped, finished };

/// Keeps a run's metrics.csv, report.html and event file up to date.
class RunReport {
 public:
  explicit RunReport(RunHeading heading) : heading_(std::move(heading)) {}

  /// Writes when the run has finished or stopped, and otherwise as often as costs it a hundredth of its time.
  void update(const Observations& observations, RunState state);

  /// All the time that writing has taken.
  double seconds() const { return seconds_; }

 private:
  RunHeading heading_;
  std::optional<EventFile> events_;
  Stopwatch since_written_;
  double last_seconds_ = 0;
  double seconds_ = 0;
};

}  // namespace vit
