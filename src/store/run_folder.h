#pragma once

#include <optional>
#include <vector>

#include "base/files.h"
#include "base/log.h"

namespace vit {

constexpr auto kRunsFolder = "runs";
constexpr auto kLatestRun = "runs/latest";
constexpr auto kFinalFile = "final.pt";
constexpr auto kConfigFile = "config.yaml";
constexpr auto kTrainList = "train.txt";
constexpr auto kEvalList = "eval.txt";
constexpr auto kGuessList = "guessed-labels.csv";
constexpr auto kTimesFile = "times.json";
constexpr auto kMetricsFile = "metrics.csv";
constexpr auto kReportFile = "report.html";

/// A run has started once its config is written, and finished once final.pt is: that is written last.
bool is_started_run(const fs::path& folder);
bool is_finished_run(const fs::path& folder);

/// Newest first.
std::vector<fs::path> periodic_checkpoints(const fs::path& folder);

/// Those that have started, or links to them, in the order of their starts.
std::vector<fs::path> runs_in(const fs::path& folder);

std::optional<fs::path> newest_unfinished_run();

/// The folder that one process trains in, locked against any other.
class RunFolder {
 public:
  /// With no `out`, a new folder under runs/. Refuses to take over another run's files unless resuming.
  /// Without `may_link`, runs/ is left alone.
  RunFolder(const std::string& out, bool resume, bool may_link, Log log);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  /// Removes a folder that it made if the run never started.
  ~RunFolder();

  const fs::path& path() const { return path_; }
  fs::path checkpoint_path(int64_t step) const;
  void keep_checkpoints(int64_t count, int64_t newest_step) const;

  /// A run outside runs/ gets a link there, so that a bare --resume finds it.
  void mark_started() const;
  void mark_latest() const;

 private:
  void link_from_runs(const std::string& name) const;

  fs::path path_;
  bool may_link_;
  Log log_;
  bool created_ = false;
  std::unique_ptr<File> lock_;
};

}  // namespace vit
