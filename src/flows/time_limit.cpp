#include "flows/time_limit.h"

#include <algorithm>

namespace vit {
namespace {

/// The rest is for writing the model and the report.
constexpr double kShareOfLimit = 0.98;

}  // namespace

int64_t StepCount::measure(int64_t step, double seconds) {
  if (!warmed_up_) warmed_up_ = {step, seconds};  // The first step also generates the kernels, so it does not count.
  const auto [first_step, first_seconds] = *warmed_up_;
  const double pace = (seconds - first_seconds) / static_cast<double>(std::max<int64_t>(1, step - first_step));
  const double seconds_left = kShareOfLimit * limit_ - seconds_before_ - seconds - reserved_steps_ * pace;
  const double affordable = seconds_left / std::max(pace, 1e-6);
  return step + static_cast<int64_t>(std::clamp(affordable, 0.0, static_cast<double>(planned_ - step)));
}

void StepCount::save(Json& values, int64_t step, double seconds) const {
  values["total_steps"] = total_;
  values["plan_is_fixed"] = fixed_ || step > 1;  // Before that, no pace has been measured.
  values["seconds"] = limit_ > 0 ? seconds_before_ + seconds : 0;
}

void StepCount::restore(const Json& values) {
  fixed_ = values.at("plan_is_fixed");
  if (fixed_) total_ = values.at("total_steps");
  seconds_before_ = values.at("seconds");
}

void warn_if_overrun(const char* stage, double started, const TrainSettings& settings, const TrainingContext& context) {
  const double limit = settings.time_limit.value;
  const double now = context.clock.seconds();
  if (limit == 0 || now < 1.1 * limit || now - started < 0.2 * limit) return;
  context.log.warn("the time limit of {} is overrun: {} took {}", format_duration(limit), stage,
                   format_duration(now - started));
}

}  // namespace vit
