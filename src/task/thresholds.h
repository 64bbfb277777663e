#pragma once

#include "task/task.h"

namespace vit {

/// Throws UsageError unless each key of `by_class`, which `setting` has given, is a class or a tag of the task.
void require_classes(const Task& task, const std::map<std::string, double>& by_class, const char* setting);

/// Sets the thresholds that give each class its wanted recall, by the `rows` of outputs for held-out samples. Returns
/// what they do on those.
std::vector<Trade> set_thresholds(const Task& task, const std::map<std::string, double>& recalls, const Array& rows,
                                  std::span<const Sample> samples, Calibration& calibration, const Log& log);

}  // namespace vit
