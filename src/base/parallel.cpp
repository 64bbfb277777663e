#include "base/parallel.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fstream>
#include <utility>

#include "base/text.h"

namespace vit {
namespace {

/// 0 outside any ThreadLimit.
int& own_limit() {
  thread_local int count = 0;
  return count;
}

/// Version 2 has "QUOTA PERIOD" in one file and version 1 a file for each. No limit reads as "max" or -1.
double quota_of(const std::filesystem::path& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : 0;
}

}  // namespace

double cgroup_cpu_quota(const std::filesystem::path& root, const std::filesystem::path& group) {
  std::filesystem::path folder = root;
  double tightest = quota_of(folder);
  for (const auto& name : group.relative_path()) {
    folder /= name;
    const double quota = quota_of(folder);
    if (quota > 0 && (tightest == 0 || quota < tightest)) tightest = quota;
  }
  return tightest;
}

int usable_cpus() {
  int cpus = omp_get_num_procs();
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const auto fields = split(line, ':');  // id:controllers:path
    if (fields.size() != 3) continue;
    const double quota = cgroup_cpu_quota("/sys/fs/cgroup/" + fields[1], fields[2]);
    if (quota > 0) cpus = std::clamp(static_cast<int>(std::lround(quota)), 1, cpus);
  }
  return cpus;
}

ThreadLimit::ThreadLimit(int count) : previous_(std::exchange(own_limit(), count)) {}

ThreadLimit::~ThreadLimit() { own_limit() = previous_; }

int thread_count() {
  if (own_limit() > 0) return own_limit();
  static const int all = usable_cpus();
  return all;
}

int available_threads() { return omp_in_parallel() != 0 ? 1 : thread_count(); }

void parallel_for(int64_t count, const std::function<void(int64_t)>& task) {
  const int threads = available_threads();
  if (threads == 1 || count <= 1) {
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  // Each thread starts on the task with its own number, so that equal loops find their data in the same caches.
  std::atomic<int64_t> taken = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr error;
#pragma omp parallel num_threads(threads)
  try {
    const ThreadLimit inherited(threads);
    for (int64_t i = omp_get_thread_num(); i < count && !failed; i = omp_get_num_threads() + taken++) task(i);
  } catch (...) {
    if (!failed.exchange(true)) error = std::current_exception();
  }
  if (error) std::rethrow_exception(error);
}

void parallel_ranges(int64_t total, int64_t largest, const std::function<void(Range)>& task) {
  const int64_t parts = std::min(total, round_up(ceil_div(total, largest), available_threads()));
  parallel_for(parts, [&](int64_t index) { task(part_of(total, parts, index)); });
}

}  // namespace vit
