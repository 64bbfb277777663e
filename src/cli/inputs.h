#pragma once

#include <functional>

#include "vit/classifier.h"

namespace vit::cli {

struct Portion {
  std::vector<std::string> paths;
  std::vector<std::string> names;  ///< To answer under.
};

/// Hands over the images that `inputs` name (files, folders, lists, or `-` for paths on standard input) in order, in
/// portions that are large enough to keep every thread busy. A path that is typed or piped in alone is not held back.
/// One of several inputs that cannot be opened, such as a damaged archive, goes to unreadable(input, cause) in its
/// turn.
void for_each_portion(const Classifier& classifier, const std::vector<std::string>& inputs,
                      const std::function<void(const Portion&)>& use,
                      const std::function<void(const std::string&, const std::string&)>& unreadable);

}  // namespace vit::cli
