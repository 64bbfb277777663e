#include "flows/run.h"

#include <ATen/Parallel.h>

#include "base/error.h"
#include "flows/conclusion.h"
#include "flows/run_config.h"
#include "flows/saved_data.h"
#include "flows/train.h"

namespace vit {
namespace {

bool is_in_data(const fs::path& written, const DataSettings& data) {
  return std::ranges::any_of(std::array{data.path, data.eval_path}, [&](const std::string& path) {
    return fs::is_directory(path) && is_inside(written, path);
  });
}

/// The processes of one run need the same kind of device, and take the highest of their precisions.
Machine machine_for_all(const RuntimeOptions& options, const Ranks& ranks, const Log& log) {
  const auto own_gpu = [&](const GpuRequest& request) { return find_gpu(request, ranks.place().local_rank, log); };
  Machine machine = choose_machine(options, own_gpu, log, ranks.place().sharing_cpus);
  if (machine.precision == Precision::int8)
    fail<UsageError>("--precision int8 is for eval, predict and embed, not for training");
  if (ranks.on_any(!machine.gpu) && machine.gpu)
    fail<UsageError>("some of the processes have a GPU and some do not; add --device cpu");
  if (ranks.on_any(machine.precision != ranks.broadcast(machine.precision))) machine.precision = Precision::fp32;
  machine.gpu_room = ranks.broadcast(machine.gpu_room);
  ranks.sums_on(machine.gpu.value_or(-1));  // Whatever keeps the GPUs from talking is better known now.
  return machine;
}

TrainingContext training_context(const TrainOptions& options, const Context& caller) {
  TrainingContext context{caller};
  if (!options.alone) context.ranks = Ranks::join();
  if (!context.ranks.is_first()) {  // They would repeat each other.
    context.log = {};
    context.on_progress = {};
  }
  context.machine = machine_for_all(options.runtime, context.ranks, context.log);
  return context;
}

/// A run that has started keeps those that it began with.
void write_guesses(const RunFolder* folder, const Settings& settings, const GuessLabels& guess,
                   const TrainingContext& context) {
  if (settings.data.task.value_or(TaskKind::multiclass) != TaskKind::multiclass || !settings.train.recall.empty())
    fail<UsageError>("--classes guesses one class for each photo, so --task and --recall cannot go with it");
  if (folder != nullptr && !is_started_run(folder->path()))
    write_file(folder->path() / kGuessList, guess(settings, context));
  context.ranks.wait_for_the_first();
}

}  // namespace

TrainResult run_training(const TrainOptions& options, const GuessLabels& guess, const Context& caller) {
  TrainingContext context = training_context(options, caller);
  const Ranks& ranks = context.ranks;
  const ThreadLimit limit(context.machine.threads);
  at::set_num_threads(context.machine.threads);

  std::string out = options.out;
  if (options.resume && out.empty() && ranks.is_first()) {
    const auto newest = newest_unfinished_run();
    if (!newest) fail("there is no unfinished run in {}/ to resume", kRunsFolder);
    out = *newest;
  }
  Config config = run_config(options.config, ranks.broadcast(options.resume && is_started_run(out) ? out : ""));
  if (const std::string written = out.empty() ? kRunsFolder : out; is_in_data(written, config.settings.data)) {
    fail<UsageError>("the folder {}/ would be inside the data; give --out a folder outside it", written);
  }
  if (options.runtime.use_cache && config.settings.adapt.enabled) context.cache = CacheFolder::open(context.log);
  const bool may_link = !is_in_data(kRunsFolder, config.settings.data);
  const auto folder =
      ranks.is_first() ? std::make_unique<const RunFolder>(out, options.resume, may_link, context.log) : nullptr;
  const fs::path path = ranks.broadcast(folder ? folder->path().string() : "");
  if (ranks.broadcast(is_finished_run(path))) {
    if (folder && !fs::exists(kLatestRun)) folder->mark_latest();  // The process may have died just before it did this.
    const Checkpoint final_model = load_checkpoint(path / kFinalFile);
    require_data_of(final_model, config.settings.data, path);
    context.log.info("{} is already finished", path.string());
    return result_of_finished_run(final_model, path);
  }
  try {
    if (!config.settings.data.guess.empty()) write_guesses(folder.get(), config.settings, guess, context);
    TrainResult result = train_in(path, folder.get(), std::move(config), options.command, context);
    if (folder) folder->mark_latest();
    return result;
  } catch (const Stopped& stop) {
    if (!is_started_run(path)) throw Stopped("stopped before training began");
    fail<Stopped>("{}; continue with: vit train --resume {}", stop.what(), path.string());
  }
}

}  // namespace vit
