#include "base/resources.h"

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "base/text.h"

namespace vit {
namespace {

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

/// No limit reads as "max", or in version 1 as a number beyond any memory.
double memory_of(const std::filesystem::path& folder) {
  double bytes = 0;
  if (!(std::ifstream(folder / "memory.max") >> bytes)) std::ifstream(folder / "memory.limit_in_bytes") >> bytes;
  return bytes < 0x1p60 ? bytes : 0;
}

/// Of the group and those above it; 0 for no limit.
double tightest(std::filesystem::path folder, const std::filesystem::path& group,
                double (*limit_of)(const std::filesystem::path&)) {
  double least = limit_of(folder);
  for (const auto& name : group.relative_path()) {
    folder /= name;
    const double limit = limit_of(folder);
    if (limit > 0 && (least == 0 || limit < least)) least = limit;
  }
  return least;
}

/// The root of each hierarchy, and this process's group in it.
std::vector<std::pair<std::string, std::string>> own_cgroups() {
  std::vector<std::pair<std::string, std::string>> groups;
  std::ifstream lines("/proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    const auto fields = split(line, ':');  // id:controllers:path
    if (fields.size() == 3) groups.emplace_back("/sys/fs/cgroup/" + fields[1], fields[2]);
  }
  return groups;
}

}  // namespace

double cgroup_cpu_quota(const std::filesystem::path& root, const std::filesystem::path& group) {
  return tightest(root, group, quota_of);
}

int64_t cgroup_memory_limit(const std::filesystem::path& root, const std::filesystem::path& group) {
  return static_cast<int64_t>(tightest(root, group, memory_of));
}

int usable_cpus(int sharing) {
  int cpus = omp_get_num_procs();
  for (const auto& [root, group] : own_cgroups()) {
    const double quota = cgroup_cpu_quota(root, group);
    if (quota > 0) cpus = std::clamp(static_cast<int>(std::lround(quota)), 1, cpus);
  }
  cpus = std::max(1, cpus / sharing);
  const std::string asked = environment("OMP_NUM_THREADS");  // Which may go on with counts for nested teams.
  const int64_t count = parse_integer(trim(asked.substr(0, asked.find(',')))).value_or(0);
  return count > 0 && count < cpus ? static_cast<int>(count) : cpus;
}

std::optional<int64_t> memory_limit() {
  std::optional<int64_t> least;
  for (const auto& [root, group] : own_cgroups()) {
    if (const int64_t limit = cgroup_memory_limit(root, group); limit > 0)
      least = std::min(limit, least.value_or(limit));
  }
  return least;
}

}  // namespace vit
