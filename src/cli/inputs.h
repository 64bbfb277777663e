#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace vit::cli {

/// Hands over the images that `inputs` name (files, folders, or `-` for paths on standard input) in order, in portions
/// that are large enough to keep every thread busy. A path that is typed or piped in alone is not held back.
void for_each_portion(const std::vector<std::string>& inputs,
                      const std::function<void(std::span<const std::string>)>& use);

}  // namespace vit::cli
