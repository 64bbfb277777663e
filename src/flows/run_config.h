#pragma once

#include "config/config.h"
#include "vit/options.h"

namespace vit {

/// A run's config, with absolute paths. `started_run` is the folder of a run to resume, or empty.
Config run_config(const ConfigOptions& options, const std::string& started_run);

}  // namespace vit
