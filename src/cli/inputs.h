#pragma once

#include <functional>

#include "vit/classifier.h"

namespace vit::cli {

/// Hands over the images that `inputs` name (files, folders, or `-` for paths on standard input) in order, in portions
/// that are large enough to keep every thread busy. A path that is typed or piped in alone is not held back.
void for_each_portion(const Classifier& classifier, const std::vector<std::string>& inputs,
                      const std::function<void(const std::vector<std::string>&)>& use);

}  // namespace vit::cli
