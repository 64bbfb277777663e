#pragma once

#include "task/task.h"
#include "train/objective.h"
#include "vit/audit.h"

namespace vit {

/// The samples whose labels are contradicted by heads on their `features` that never saw them, most suspect first.
/// Nothing if there are too few samples to tell.
std::optional<std::vector<SuspectLabel>> find_suspects(const Task& task, const Tensor& features,
                                                       std::span<const Sample> samples);

}  // namespace vit
