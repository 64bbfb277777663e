#include "train/objective.h"

#include <ATen/ATen.h>

namespace vit {

Tensor LinearHead::outputs(const Tensor& features) const { return at::linear(features, weight, bias); }

std::unique_ptr<Objective> make_objective(TaskKind kind, int64_t outputs) {
  return with_task_kind(kind, [&](auto known) { return make_objective_of_kind<known.value>(outputs); });
}

}  // namespace vit
