#pragma once

#include "config/config.h"
#include "vit/options.h"

namespace vit {

/// The options' file, or else `fallback` if that is not empty, with the overrides applied.
Config read_config(const ConfigOptions& options, const std::string& fallback = "");

/// A run's config, with absolute paths. `started_run` is the folder of a run to resume, or empty.
Config run_config(const ConfigOptions& options, const std::string& started_run);

}  // namespace vit
