#include "vit/runs.h"

#include "api/guard.h"
#include "api/logging.h"
#include "store/run_folder.h"
#include "weights/checkpoint.h"

namespace vit {
namespace {

std::string recipe_of(const Settings& settings, int64_t steps) {
  const std::string& start = settings.model.pretrained;
  std::string words = start.empty() ? "from scratch" : fs::path(start).filename().string();
  if (!start.empty() && steps > 0) words += ", fine-tuned";
  if (const SizeOrAuto size = settings.model.image_size; size != kAuto)
    words +=
        (*size).is_square() ? fmt::format(", {} px", *size) : fmt::format(", {}x{} px", (*size).height, (*size).width);
  return settings.data.guess.empty() ? words : words + ", guessed labels";
}

void read_finished(const fs::path& folder, RunSummary& run) {
  const Checkpoint model = load_checkpoint(folder / kFinalFile);
  const Json& summary = model.summary;
  run.data = model.config.settings.data.path;
  run.recipe = recipe_of(model.config.settings, summary.at("steps"));
  run.train_images = summary.at("train_images");
  run.model_bytes = static_cast<int64_t>(fs::file_size(folder / kFinalFile));
  for (const auto* name : {"accuracy", "balanced_accuracy", "mean_average_precision", "mae"}) {
    if (summary.contains(name)) std::tie(run.score_name, run.score) = std::pair(name, summary[name].get<double>());
  }
  if (!fs::exists(folder / kTimesFile)) return;
  const Json times = Json::parse(read_file(folder / kTimesFile));
  run.train_seconds = times.at("train_seconds").get<double>();
  run.predict_seconds = times.at("predict_seconds").get<double>();
}

RunSummary summary_of(const fs::path& folder, const fs::path& latest) {
  std::error_code none;
  RunSummary run{.folder = fs::is_symlink(folder) ? fs::proximate(folder) : folder,
                 .finished = is_finished_run(folder),
                 .is_latest = fs::equivalent(folder, latest, none)};
  if (run.finished) {
    read_finished(folder, run);
  } else {
    const Settings settings = read_config({folder / kConfigFile}).settings;
    run.data = settings.data.path;
    run.recipe = recipe_of(settings, 0);
  }
  return run;
}

}  // namespace

std::vector<RunSummary> list_runs(const std::string& folder, const LogCallback& on_log) {
  return guarded([&] {
    std::vector<RunSummary> runs;
    if (folder == kRunsFolder && !fs::exists(folder)) return runs;
    for (const fs::path& run : runs_in(folder)) {
      try {
        runs.push_back(guarded([&] { return summary_of(run, fs::path(folder) / fs::path(kLatestRun).filename()); }));
      } catch (const Error& error) {
        log_to(on_log).warn("leaving out {}: {}", run.string(), error.what());
      }
    }
    return runs;
  });
}

}  // namespace vit
