#include "flows/run_config.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/resources.h"
#include "store/run_folder.h"

namespace vit {

Config run_config(const ConfigOptions& options, const std::string& started_run) {
  const std::string saved = started_run.empty() ? "" : (fs::path(started_run) / kConfigFile).string();
  Config config = read_config(options, saved.empty() ? "recipe:default.yaml" : saved);
  Settings& settings = config.settings;
  for (std::string* path : {&settings.data.path, &settings.data.eval_path, &settings.data.root}) {
    if (!path->empty()) *path = absolute_path(*path);
  }
  // A quarter each for images and activations leaves half for the model and its training.
  if (const auto limit = memory_limit(); limit && !config.given("data.cache_mb"))
    settings.data.cache_mb = std::min(settings.data.cache_mb, *limit / 4 >> 20);
  // The link `runs/latest` will have moved by the time that the run is resumed.
  if (std::string& weights = settings.model.pretrained; fs::exists(weights)) {
    weights = fs::is_directory(weights)
                  ? fs::canonical(weights)
                  : fs::canonical(fs::absolute(weights).parent_path()) / fs::path(weights).filename();
  }
  if (!saved.empty()) {
    Settings started = read_config({saved}).settings;
    started.data.task = started.data.task.value_or(TaskKind::multiclass);  // The only one in 0.1.0.
    if (settings.data.path.empty()) settings.data.path = started.data.path;
    if (!config.given("train.holdout_fraction"))
      config.set("train.holdout_fraction", started.train.holdout_fraction, saved);  // It follows the task.
    config.continue_run(started, started_run);
  }
  if (settings.data.path.empty()) fail<UsageError>("there is no training data: give DATA, or data.path in the config");
  return config;
}

}  // namespace vit
