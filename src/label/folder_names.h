#pragma once

#include <string>
#include <vector>

namespace vit {

/// A folder for each class, of its name where any file system allows that. No two differ only in case.
std::vector<std::string> folder_names(const std::vector<std::string>& classes);

}  // namespace vit
