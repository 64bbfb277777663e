#pragma once

#include "base/files.h"

namespace vit {

/// One name for a file, whichever links lead to its folder. The file itself may be a link.
inline fs::path real_path(const fs::path& path) {
  return fs::weakly_canonical(fs::absolute(path).parent_path()) / path.filename();
}

}  // namespace vit
