#include "train/objective.h"

#include <ATen/ATen.h>

namespace vit {

Tensor Objective::targets_of(std::span<const Sample> samples) const {
  std::vector<float> values;
  for (const Sample& sample : samples) values.append_range(sample.target);
  return at::tensor(values).view({std::ssize(samples), outputs_});
}

Tensor Objective::importance(std::span<const Sample> part, std::span<const Sample> /*all*/) const {
  return at::ones({std::ssize(part)});
}

Tensor Objective::held_out_errors(const Tensor& outputs, std::span<const Sample> held_out,
                                  std::span<const Sample> all) const {
  const Tensor targets = targets_of(held_out);
  return errors(outputs, targets, calibrate(outputs, targets)) * importance(held_out, all);
}

std::unique_ptr<Objective> make_objective(TaskKind kind, int64_t outputs) {
  return with_task_kind(kind, [&](auto known) { return make_objective_of_kind<known.value>(outputs); });
}

Tensor strata_of(std::span<const Sample> samples) {
  std::vector<int64_t> strata;
  for (const Sample& sample : samples) strata.push_back(sample.stratum);
  return at::tensor(strata);
}

}  // namespace vit
