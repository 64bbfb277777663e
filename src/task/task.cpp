#include "task/task.h"

namespace vit {

Scores Task::score(const Array& rows, std::span<const Sample> samples, const Calibration& calibration) const {
  const auto totals = scorer(calibration);
  for (int64_t i = 0; i < std::ssize(samples); ++i) totals->add(rows.row(i), samples[i], /*seen_in_training=*/false);
  return totals->result();
}

std::unique_ptr<Task> make_task(TaskKind kind, Classes classes) {
  return with_task_kind(kind, [&](auto known) { return make_task_of_kind<known.value>(std::move(classes)); });
}

}  // namespace vit
