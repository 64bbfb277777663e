#include "flows/train.h"

#include "base/error.h"
#include "base/text.h"
#include "dataset/split.h"
#include "flows/adapt.h"
#include "flows/conclusion.h"
#include "flows/saved_data.h"
#include "flows/starting_point.h"
#include "kernels/cpu.h"
#include "train/bursts.h"
#include "weights/positions.h"

namespace vit {

namespace {

/// Such as "cpu, bf16, 2 threads, tuned kernels (AVX2)".
std::string describe_hardware(const TrainingContext& context) {
  const Machine& machine = context.machine;
  const int processes = context.ranks.count();
  return fmt::format("{}, {}, {}{} thread{}, {}", machine.device_name(), machine.precision_name(),
                     processes > 1 ? fmt::format("{} processes of ", processes) : "", machine.threads,
                     machine.threads == 1 ? "" : "s",
                     machine.gpu ? "ATen" : fmt::format("tuned kernels ({})", kernels::vector_target()));
}

/// Of all the processes together, on a few images for each thread. `load` takes any number.
double seconds_per_image(const Model& model, int64_t per_thread, const std::function<Image(int64_t)>& load,
                         const TrainingContext& context) {
  const Encoder encoder = model.encoders(context.pass()).features;
  extract(encoder, {1, load});  // This packs the weights.
  const int64_t images = per_thread * context.machine.threads;
  const Stopwatch watch;
  extract(encoder, {images, load});
  return context.ranks.broadcast(watch.seconds() / static_cast<double>(images * context.ranks.count()));
}

Model make_model(const Settings& settings, const std::optional<Checkpoint>& pretrained, const Task& task,
                 const TrainingContext& context) {
  const Architecture architecture(settings.model, settings.preprocess, task.outputs());
  return with_error_prefix(settings.model.pretrained, [&] {
    return Model(architecture, starting_weights(architecture, pretrained, task.classes(), settings.train.seed),
                 context.device());
  });
}

Settings with_planned_input(const Settings& settings, const std::optional<Checkpoint>& pretrained,
                            const TrainingData& data, const TrainingContext& context) {
  const auto seconds_per_patch = [&] {
    Settings usual = settings;
    usual.model.image_size = kUsualGrid * settings.model.patch_size;
    Image blank = Image::make(*usual.model.image_size, *usual.model.image_size, usual.model.in_channels);
    std::ranges::fill(blank.bytes(), 0);
    return seconds_per_image(
               make_model(usual, pretrained, *data.task, context), 2, [&](int64_t) { return blank; }, context) /
           (kUsualGrid * kUsualGrid);
  };
  const int64_t trained_grid = pretrained ? grid_of_positions(pretrained->weights, settings.model) : kUsualGrid;
  return plan_input(settings, data.train, trained_grid, seconds_per_patch);
}

Plan make_plan(const Settings& settings, const Model& model, const TrainingData& data, ImageCache& images,
               bool resuming, const TrainingContext& context) {
  const Preprocessor plain(settings.model, settings.preprocess);
  const auto load = [&](int64_t i) { return images.get(data.train[i % std::ssize(data.train)], plain); };
  return plan_training(settings, {.train_images = std::ssize(data.train),
                                  .eval_images = std::ssize(data.eval),
                                  .outputs = data.task->outputs(),
                                  .machine = context.machine,
                                  .resuming = resuming,
                                  .seconds_so_far = context.ranks.broadcast(context.clock.seconds()),
                                  .seconds_per_image = [&] { return seconds_per_image(model, 8, load, context); }});
}

void thin_out(TrainingData& data, const Plan& plan, const Log& log) {
  const size_t all = data.train.size();
  split_off(data.train, 1 - plan.train_share, stream_key(plan.settings.data.split_seed, Purpose::holdout));
  data.unused = static_cast<int64_t>(all - data.train.size());
  log.warn("the time limit leaves room for only {} of the {} training images; more time would help", data.train.size(),
           all);
}

RunHeading announce(const fs::path& path, const std::string& command, const Plan& plan, const Model& model,
                    const TrainingData& data, const TrainingContext& context) {
  if (const std::array own{data.fingerprint(), std::ssize(data.eval)}; context.ranks.broadcast(own) != own)
    fail("{}: this process finds other images there than the first one", plan.settings.data.path);
  const std::vector<std::string>& classes = data.task->classes().names;
  const std::string hardware = describe_hardware(context);
  const size_t images = data.train.size() + data.eval.size();
  // An adaptation settles its split after the frozen pass.
  const std::string counts = plan.settings.adapt.enabled ? fmt::format("{} images", images)
                                                         : fmt::format("{} images to train on, {} to evaluate on",
                                                                       data.train.size(), data.eval.size());
  context.log.info("{} classes ({}); {}, {} skipped", classes.size(), first_few(classes), counts, data.skipped);
  context.log.info("{:.2f} M parameters at {} px; {}; writing to {}",
                   static_cast<double>(model.architecture().parameter_count()) / 1e6, *plan.settings.model.image_size,
                   hardware, path.string());
  const std::string summary =
      fmt::format("{} classes, {}, {} skipped. Ran on {}.", classes.size(), counts, data.skipped, hardware);
  return {path, summary, command, plan.settings};
}

/// A resumed run keeps what it began with, even where that was nothing.
void plan_pixels(Settings& settings, const TrainingData& data, bool resuming, const Log& log) {
  PixelReading& reading = settings.preprocess.reading;
  if (!resuming) reading = plan_reading(reading, data.train, log);
  if (std::exchange(settings.augment.flip_is_auto, false))
    settings.augment.flip = plan_flip(reading, data.train, *data.task, log);
}

}  // namespace

TrainResult train_in(const fs::path& path, const RunFolder* folder, Config config, const std::string& command,
                     const TrainingContext& context) {
  // Mistakes in the config or the data come out before a download, and those of the model before reading images.
  if (config.settings.model.pretrained.empty()) config.validate();
  TrainingData data = find_training_data(config.settings.data, context.log);
  std::optional<Checkpoint> pretrained = open_pretrained(config, context);
  const std::optional<Checkpoint> saved = find_resume_point(path, config, context);
  plan_pixels(config.settings, data, saved.has_value(), context.log);
  const Settings settings = with_planned_input(config.settings, pretrained, data, context);
  Model model = make_model(settings, pretrained, *data.task, context);
  if (pretrained) {
    tell_of_new_head(*pretrained, data.task->classes(), settings, context.log);
    data.ancestors_images = images_behind(*pretrained);
  }
  pretrained.reset();

  ImageCache cache(settings.data.cache_mb << 20);
  read_training_data(data, settings, cache, context);
  warn_if_overrun("loading the model and reading the images", 0, settings.train, context);
  if (settings.data.keep_together == KeepTogether::bursts) mark_bursts_by_pixels(data.train, context.ranks);
  if (saved) {
    restore_data(*saved, settings.data, data, path);
  } else if (data.splits_itself) {
    split_automatically(data, settings.data);
  }
  const Plan plan = make_plan(settings, model, data, cache, saved.has_value(), context);
  if (plan.train_share < 1) thin_out(data, plan, context.log);

  RunWriter writer(folder, announce(path, command, plan, model, data, context), data);
  const auto objective = make_objective(settings.data.task, data.task->outputs());
  const Run run{plan, data, *objective, context, saved, writer};
  ImageLoader images(plan.settings, cache, context);
  return conclude(run, model, images,
                  settings.adapt.enabled ? adapt(run, data, model, images) : train_plainly(run, model, images));
}

}  // namespace vit
