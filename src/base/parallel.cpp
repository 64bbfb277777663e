#include "base/parallel.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/resources.h"

namespace vit {
namespace {

/// 0 outside any ThreadLimit.
int& own_limit() {
  thread_local int count = 0;
  return count;
}

}  // namespace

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
