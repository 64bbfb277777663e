#pragma once

#include <nlohmann/json.hpp>

#include "config/fields.h"
#include "train/context.h"

namespace vit {

/// How many steps a schedule has: those planned, or fewer if they would overrun a time limit.
class StepCount {
 public:
  /// `limit` is in seconds, or 0 for none. So many steps' time is left over for the last evaluation.
  StepCount(int64_t planned, double limit, double reserved_steps)
      : planned_(planned), limit_(limit), reserved_steps_(reserved_steps), total_(planned) {}

  int64_t total() const { return total_; }

  /// Whether measure() may still change the total.
  bool follows_the_clock() const { return limit_ > 0 && !fixed_; }

  /// After each step, with the seconds since this process began. Returns the total that the pace so far allows.
  int64_t measure(int64_t step, double seconds);
  void set_total(int64_t total) { total_ = total; }

  /// A resumed run keeps the total that it had, so that it ends as an unbroken one would have.
  void save(Json& values, int64_t step, double seconds) const;
  void restore(const Json& values);

 private:
  int64_t planned_;
  double limit_;
  double reserved_steps_;
  int64_t total_;
  bool fixed_ = false;
  double seconds_before_ = 0;                            // In earlier processes.
  std::optional<std::pair<int64_t, double>> warmed_up_;  // The step and the time from which the pace counts.
};

/// Warns if the time limit has run out, and the stage that began at `started` seconds took a good part of it.
void warn_if_overrun(const char* stage, double started, const TrainSettings& settings, const TrainingContext& context);

}  // namespace vit
