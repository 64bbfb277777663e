#include "task/task.h"

#include <algorithm>
#include <numeric>

namespace vit {

Scores Task::score(const Array& rows, std::span<const Sample> samples, const Calibration& calibration) const {
  const auto totals = scorer(calibration);
  for (int64_t i = 0; i < std::ssize(samples); ++i) totals->add(rows.row(i), samples[i], /*seen_in_training=*/false);
  return totals->result();
}

bool Task::has(const Sample& sample, int64_t index) const {
  return kind() == TaskKind::multilabel ? sample.target[index] > 0 : sample.stratum == index;
}

int64_t Task::count_with(const std::string& name, std::span<const Sample> samples) const {
  return std::ranges::count_if(samples,
                               [&, index = index_of(name)](const Sample& sample) { return has(sample, index); });
}

int64_t Task::index_of(const std::string& name) const {
  return std::ranges::find(classes_.names, name) - classes_.names.begin();
}

std::unique_ptr<Task> make_task(TaskKind kind, Classes classes) {
  return with_task_kind(kind, [&](auto known) { return make_task_of_kind<known.value>(std::move(classes)); });
}

std::vector<ClassProbability> likeliest(const std::vector<std::string>& names, std::span<const double> probabilities,
                                        int64_t top_k) {
  std::vector<int64_t> order(names.size());
  std::ranges::iota(order, 0);
  const auto shown = std::span(order).first(std::clamp<int64_t>(top_k, 1, std::ssize(names)));
  std::ranges::partial_sort(order, order.begin() + std::ssize(shown), {},
                            [&](int64_t index) { return std::pair(-probabilities[index], index); });
  std::vector<ClassProbability> top;
  for (const int64_t index : shown) top.push_back({names[index], probabilities[index], index});
  return top;
}

}  // namespace vit
