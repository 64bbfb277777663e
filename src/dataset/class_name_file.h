#pragma once

#include <set>

#include "config/settings.h"

namespace vit {

/// Whether a file of this name, without its extension, may hold the names of numbered classes.
bool may_name_classes(std::string_view stem);

/// The names that a file such as label.txt gives to `labels`, in the order of their numbers: a name on each line, a
/// number and a name, or a JSON object. Nothing unless it names every one of them, in only one way.
std::vector<ClassName> class_names_in(std::string_view text, const std::set<std::string>& labels);

}  // namespace vit
