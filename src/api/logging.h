#pragma once

#include "base/log.h"

namespace vit {

/// To `callback`, or with none to standard error. Both follow set_quiet.
Log log_to(LogCallback callback);

}  // namespace vit
