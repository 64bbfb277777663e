#pragma once

#include "task/task.h"

namespace vit {

/// The task that has learned from `part`: that of the settings, or else the one that its labels show. Throws UsageError
/// if they look like another task's, but could be classes.
std::unique_ptr<Task> task_for(Part& part, const DataSettings& settings);

}  // namespace vit
