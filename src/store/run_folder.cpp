#include "store/run_folder.h"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "base/error.h"
#include "base/random.h"
#include "base/text.h"

namespace vit {
namespace {

constexpr std::string_view kStepPrefix = "step-";

std::string checkpoint_name(int64_t step) { return fmt::format("{}{:07}.pt", kStepPrefix, step); }

std::map<int64_t, fs::path, std::greater<>> checkpoints_by_step(const fs::path& folder) {
  std::map<int64_t, fs::path, std::greater<>> found;
  std::error_code error;
  for (const fs::path& path : fs::directory_iterator(folder, error)) {
    const std::string stem = path.stem();
    if (!stem.starts_with(kStepPrefix) || path.extension() != ".pt") continue;
    const auto step = parse_integer(stem.substr(kStepPrefix.size()));
    if (step && path.filename() == checkpoint_name(*step)) found[*step] = path;
  }
  return found;
}

fs::path new_run_folder() {
  make_folder(kRunsFolder);
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  for (int attempt = 1;; ++attempt) {
    const fs::path path =
        fmt::format("{}/{:%Y%m%d-%H%M%S}{}", kRunsFolder, local, attempt > 1 ? fmt::format("-{}", attempt) : "");
    std::error_code error;
    if (fs::create_directory(path, error)) return path;
    if (error) fail("cannot create the folder {}: {}", path.string(), error.message());
  }
}

}  // namespace

bool is_started_run(const fs::path& folder) { return fs::exists(folder / kConfigFile) && fs::exists(folder / ".run"); }

bool is_finished_run(const fs::path& folder) { return fs::exists(folder / kFinalFile); }

std::vector<fs::path> periodic_checkpoints(const fs::path& folder) {
  const auto by_step = checkpoints_by_step(folder);
  const auto paths = by_step | std::views::values;
  return {paths.begin(), paths.end()};
}

std::vector<fs::path> runs_in(const fs::path& folder) {
  std::vector<fs::path> runs;
  for (const fs::path& run : fs::directory_iterator(folder)) {
    std::error_code forbidden;
    const bool is_latest_link = run.filename() == fs::path(kLatestRun).filename() && fs::is_symlink(run);
    if (!is_latest_link && fs::exists(run / kConfigFile, forbidden) && is_started_run(run)) runs.push_back(run);
  }
  std::ranges::sort(runs, {},
                    [](const fs::path& run) { return std::pair(fs::last_write_time(run / kConfigFile), run); });
  return runs;
}

std::optional<fs::path> newest_unfinished_run() {
  if (!fs::is_directory(kRunsFolder)) return std::nullopt;
  for (const fs::path& run : runs_in(kRunsFolder) | std::views::reverse) {
    if (!is_finished_run(run)) return fs::is_symlink(run) ? fs::canonical(run) : run;
  }
  return std::nullopt;
}

RunFolder::RunFolder(const std::string& out, bool resume, bool may_link, Log log)
    : may_link_(may_link), log_(std::move(log)) {
  std::error_code error;
  created_ = out.empty() || !fs::exists(out, error);
  path_ = out.empty() ? new_run_folder() : fs::path(out);
  make_folder(path_);
  if (is_started_run(path_) && !resume) {
    fail<UsageError>("{} holds another run; add --resume to continue it, or choose another --out", out);
  }
  std::vector<fs::path> at_risk = periodic_checkpoints(path_);
  for (const auto* file : {kFinalFile, kConfigFile, kTrainList, kEvalList, kMetricsFile, kReportFile, kTimesFile})
    at_risk.push_back(path_ / file);
  for (const fs::path& file : at_risk) {
    if (!is_started_run(path_) && fs::exists(file)) {
      fail<UsageError>("{} already has a {} that a run would replace; choose another --out", out,
                       file.filename().string());
    }
  }
  // Making the marker also shows, before any work, that the folder can be written.
  lock_ = with_error_prefix("cannot write in " + path_.string(),
                            [&] { return std::make_unique<File>(path_ / ".run", O_RDWR | O_CREAT); });
  if (flock(lock_->descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail("{} is in use by another vit process", path_.string());
  }
  for (const fs::path& file : fs::directory_iterator(path_)) {
    if (AtomicFile::is_leftover(file)) fs::remove(file);
  }
}

RunFolder::~RunFolder() {
  std::error_code ignored;
  if (fs::exists(path_ / kConfigFile, ignored)) return;
  fs::remove(path_ / ".run", ignored);
  if (created_) fs::remove(path_ / kGuessList, ignored);
  if (created_) fs::remove(path_, ignored);
  if (created_ && path_.parent_path() == kRunsFolder) rmdir(kRunsFolder);
}

fs::path RunFolder::checkpoint_path(int64_t step) const { return path_ / checkpoint_name(step); }

void RunFolder::keep_checkpoints(int64_t count, int64_t newest_step) const {
  for (const auto& [step, path] : checkpoints_by_step(path_)) {
    // Later ones are those that resuming found damaged; they must not push good ones out.
    if (step <= newest_step && count-- <= 0) fs::remove(path);
  }
}

void RunFolder::mark_started() const {
  const fs::path real = fs::canonical(path_);
  if (real.parent_path() == fs::weakly_canonical(fs::absolute(kRunsFolder))) return;
  link_from_runs(fmt::format("{}-{:06x}", real.filename().string(), hash_bytes(real.native()) >> 40));
}

void RunFolder::mark_latest() const { link_from_runs(fs::path(kLatestRun).filename()); }

/// A run is not failed for this: with --out, the working folder need not be writable.
void RunFolder::link_from_runs(const std::string& name) const {
  if (!may_link_) return;
  try {
    make_folder(kRunsFolder);
    const fs::path target =
        is_inside(path_, fs::current_path()) ? fs::relative(path_, kRunsFolder) : fs::canonical(path_);
    const fs::path link = fs::path(kRunsFolder) / name;
    if (fs::exists(link) && !fs::is_symlink(link)) fail("{} is not a link, so it stays as it is", link.string());
    replace_symlink(target, link);
  } catch (const Error& error) {
    log_.warn("{}", error.what());
  }
}

}  // namespace vit
