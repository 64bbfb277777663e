#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace vit {

/// What a model predicts. Each kind has a Task (task/task.h) and an Objective (train/objective.h).
enum class TaskKind : uint8_t { multiclass };
constexpr std::array kTaskNames{"multiclass"};

/// What held-out images have said about a model's outputs. It travels in the checkpoint.
struct Calibration {
  double temperature = 1;  ///< Outputs are divided by it.

  /// Calls visit(key, field) for each field, with its key in a checkpoint.
  template <class Visit>
  void for_each_field(const Visit& visit) {
    visit("temperature", temperature);
  }
};

/// Returns use(std::integral_constant<TaskKind, kind>()). A kind that lacks a specialisation then fails to link.
template <size_t kIndex = 0, class Use>
auto with_task_kind(TaskKind kind, const Use& use) {
  if constexpr (kIndex + 1 < kTaskNames.size()) {
    if (static_cast<size_t>(kind) != kIndex) return with_task_kind<kIndex + 1>(kind, use);
  }
  return use(std::integral_constant<TaskKind, static_cast<TaskKind>(kIndex)>());
}

}  // namespace vit
