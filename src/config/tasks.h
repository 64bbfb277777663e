#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

#include "vit/results.h"

namespace vit {

/// In the order of TaskKind. Each kind has a Task (task/task.h) and an Objective (train/objective.h).
constexpr std::array kTaskNames{"multiclass", "multilabel", "regression"};

inline const char* name_of(TaskKind kind) { return kTaskNames.at(static_cast<size_t>(kind)); }

/// Returns use(std::integral_constant<TaskKind, kind>()). A kind that lacks a specialisation then fails to link.
template <size_t kIndex = 0, class Use>
auto with_task_kind(TaskKind kind, const Use& use) {
  if constexpr (kIndex + 1 < kTaskNames.size()) {
    if (static_cast<size_t>(kind) != kIndex) return with_task_kind<kIndex + 1>(kind, use);
  }
  return use(std::integral_constant<TaskKind, static_cast<TaskKind>(kIndex)>());
}

}  // namespace vit
