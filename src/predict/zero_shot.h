#pragma once

#include "base/context.h"
#include "weights/model_file.h"

namespace vit {

/// Tidied. Refuses names that are empty or alike, and fewer than two.
std::vector<std::string> distinct_names(const std::vector<std::string>& names);

/// Gives `model`, which is what `file` holds, a head whose rows are its text tower's features for these names.
void add_head_from_names(Checkpoint& model, const ModelFile& file, const std::vector<std::string>& names,
                         const Context& context);

}  // namespace vit
