#pragma once

#include "config/config.h"
#include "store/run_folder.h"
#include "train/context.h"
#include "vit/results.h"

namespace vit {

/// From a config to final.pt, in the run's folder at `path`. Only the process that writes has the `folder`. `command`
/// is for the report.
TrainResult train_in(const fs::path& path, const RunFolder* folder, Config config, const std::string& command,
                     const TrainingContext& context);

}  // namespace vit
