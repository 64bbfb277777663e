#include "flows/preparation.h"

#include "base/error.h"
#include "base/text.h"
#include "flows/saved_data.h"
#include "flows/time_limit.h"
#include "kernels/cpu.h"
#include "train/bursts.h"

namespace vit {
namespace {

/// Such as "cpu, with 2 threads".
std::string describe_hardware(const TrainingContext& context) {
  const Machine& machine = context.machine;
  const int processes = context.ranks.count();
  return fmt::format("{}, with {}{} thread{}", machine.device_name(),
                     processes > 1 ? fmt::format("{} processes of ", processes) : "", machine.threads,
                     machine.threads == 1 ? "" : "s");
}

}  // namespace

void read_and_split(const Problem& problem, const Settings& settings, ImageCache& cache, const fs::path& run) {
  TrainingData& data = problem.data;
  read_training_data(data, settings, cache, problem.context);
  warn_if_overrun("loading the model and reading the images", 0, settings.train, problem.context);
  if (settings.data.keep_together == KeepTogether::bursts) mark_bursts_by_pixels(data.train, problem.context.ranks);
  if (problem.resumed_from) {
    restore_data(*problem.resumed_from, settings.data, data, run);
  } else if (data.splits_itself) {
    split_automatically(data, settings.data);
  }
  if (const std::array own{data.fingerprint(), std::ssize(data.eval)}; problem.context.ranks.broadcast(own) != own)
    fail("{}: this process finds other images there than the first one", settings.data.path);
}

double seconds_per_image(const Model& model, int64_t per_thread, const std::function<Image(int64_t)>& load,
                         const TrainingContext& context) {
  const Encoder encoder = model.encoders(context.pass()).features;
  const int64_t images = per_thread * context.machine.threads;
  extract(encoder, {context.machine.gpu ? images : 1, load});  // This packs the weights, or loads a GPU's kernels.
  const Stopwatch watch;
  extract(encoder, {images, load});
  return context.ranks.broadcast(watch.seconds() / static_cast<double>(images * context.ranks.count()));
}

Situation situation_of(const Problem& problem, const Model& model, const ImageLoader& images) {
  const TrainingData& data = problem.data;
  const TrainingContext& context = problem.context;
  const auto measure = [&] {
    const auto load = [&](int64_t i) { return images.plain_image(data.train[i % std::ssize(data.train)]); };
    return seconds_per_image(model, 8, load, context);
  };
  return {.train_images = std::ssize(data.train),
          .eval_images = std::ssize(data.eval),
          .outputs = data.task->outputs(),
          .machine = context.machine,
          .resuming = problem.resumed_from.has_value(),
          .seconds_so_far = context.ranks.broadcast(context.clock.seconds()),
          .seconds_per_image = measure};
}

void announce(const Problem& problem, const Model& model, const fs::path& run) {
  const TrainingData& data = problem.data;
  const Log& log = problem.context.log;
  log.info("{}; {} images, {} skipped", data.task->describe(), data.train.size() + data.eval.size(), data.skipped);
  const TrainingContext& context = problem.context;
  log.info("Running on {}; writing to {}", describe_hardware(context), run.string());
  log.detail("{:.2f} M parameters at {} px; {}; {}", static_cast<double>(model.architecture().parameter_count()) / 1e6,
             *model.architecture().settings.image_size, context.machine.precision_name(),
             context.machine.gpu ? "CUDA" : fmt::format("tuned kernels ({})", kernels::vector_target()));
}

RunHeading heading_of(const Problem& problem, const Settings& settings, const fs::path& run,
                      const std::string& command) {
  const TrainingData& data = problem.data;
  const std::string summary =
      fmt::format("{}; {}, {} skipped. Ran on {}, in {}.", data.task->describe(), describe_split(data), data.skipped,
                  describe_hardware(problem.context), problem.context.machine.precision_name());
  return {run, summary, command, settings};
}

}  // namespace vit
