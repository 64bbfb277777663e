#pragma once

#include <cstdint>
#include <functional>

namespace vit {

/// While it lives, the loops that this thread starts get `count` threads. Other threads keep their own limits, so two
/// models in one process need not agree.
class ThreadLimit {
 public:
  explicit ThreadLimit(int count);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int previous_;
};

/// The limit in force; with none, usable_cpus().
int thread_count();

/// How many threads a parallel_for started here would get: 1 inside another.
int available_threads();

/// Runs task(0) to task(count - 1) in any order. Nested calls run in place, so a routine written for all cores also
/// serves as one core's share of a larger job. The first exception is thrown once all threads have stopped.
void parallel_for(int64_t count, const std::function<void(int64_t)>& task);

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

struct Range {
  int64_t first = 0;
  int64_t count = 0;
};

/// `part`, which counts from the start of `whole`, counted as `whole` is.
constexpr Range within(Range whole, Range part) { return {whole.first + part.first, part.count}; }

/// Part `index` of `total` items in `parts` parts whose sizes differ by at most one.
constexpr Range part_of(int64_t total, int64_t parts, int64_t index) {
  const int64_t first = total * index / parts;
  return {first, total * (index + 1) / parts - first};
}

/// Covers `total` items with ranges of at most `largest`, in a number that keeps every thread equally busy.
void parallel_ranges(int64_t total, int64_t largest, const std::function<void(Range)>& task);

}  // namespace vit
