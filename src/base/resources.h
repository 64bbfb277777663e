#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

// How much of the machine this process may use.

namespace vit {

/// Its share, among `sharing` processes, of the CPUs that the affinity mask and the control groups' quotas allow; and
/// no more than OMP_NUM_THREADS.
int usable_cpus(int sharing = 1);

/// In bytes, if a container or a job sets one.
std::optional<int64_t> memory_limit();

/// The tightest limit on `group` and its parents, under the control group tree at `root`; 0 if there is none.
double cgroup_cpu_quota(const std::filesystem::path& root, const std::filesystem::path& group);
int64_t cgroup_memory_limit(const std::filesystem::path& root, const std::filesystem::path& group);

}  // namespace vit
