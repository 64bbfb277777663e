#pragma once

#include "config/config.h"
#include "runtime/machine.h"

namespace vit {

/// Throws UsageError for a setting that was asked for, and that this run could not act on.
void refuse_unused_settings(const Config& config, const Machine& machine);

}  // namespace vit
