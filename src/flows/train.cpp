#include "flows/train.h"

#include "flows/adapt.h"
#include "flows/conclusion.h"
#include "flows/preparation.h"
#include "flows/starting_point.h"
#include "flows/unused_settings.h"
#include "task/thresholds.h"

namespace vit {
namespace {

InputPlan planned_input(const Settings& settings, const Problem& problem) {
  const auto seconds_per_patch = [&] {
    Settings usual = settings;
    const int64_t side = kUsualGrid * settings.model.patch_size;
    usual.model.image_size = side;
    Image blank = Image::make(side, side, usual.model.in_channels);
    std::ranges::fill(blank.bytes(), 0);
    const Model model = make_model(usual, problem.pretrained, *problem.data.task, problem.context.device());
    return seconds_per_image(model, 2, [&](int64_t) { return blank; }, problem.context) / (kUsualGrid * kUsualGrid);
  };
  const auto& pretrained = problem.pretrained;
  const int64_t trained_grid = pretrained ? trained_grid_of(*pretrained) : kUsualGrid;
  return plan_input(settings, problem.data.train, problem.data.task->outputs(), trained_grid, seconds_per_patch);
}

void settle_task(const Task& task, Config& config) {
  Settings& settings = config.settings;
  settings.data.task = task.kind();
  require_classes(task, settings.train.recall, "--recall");
  if (needs_predictions(settings) && !config.given("train.holdout_fraction")) settings.train.holdout_fraction *= 2;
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
  const bool is_resumed = context.ranks.broadcast(is_started_run(path));
  // Mistakes in the config or the data come out before a download, and those of the model before reading images.
  if (config.settings.model.pretrained.empty()) config.validate();
  TrainingData data = find_training_data(config.settings.data, path, context.log);
  settle_task(*data.task, config);
  std::optional<Checkpoint> pretrained = open_pretrained(config, context);
  if (!is_resumed) refuse_unused_settings(config, context.machine);
  const std::optional<Checkpoint> saved = find_resume_point(path, config, context);
  plan_pixels(config.settings, data, saved.has_value(), context.log);
  plan_views(config.settings, data.task->outputs());
  const auto objective = make_objective(data.task->kind(), data.task->outputs());
  const Problem problem{data, *objective, pretrained, saved, context};
  const InputPlan input = planned_input(config.settings, problem);
  const Settings& settings = input.settings;
  if (settings.preprocess.resize == Resize::pad && config.settings.preprocess.resize == Resize::automatic)
    context.log.info("Pictures are padded, since most have other proportions than the model's input");
  if (pretrained) {
    tell_of_new_head(*pretrained, *data.task, settings, context.log);
    data.ancestors_images = images_behind(*pretrained);
  }
  RunWriter writer(folder, path, data);
  if (settings.adapt.enabled) return adapt(problem, input, writer, command);

  Model model = make_model(settings, pretrained, *data.task, context.device());
  pretrained.reset();
  ImageCache cache(settings.data.cache_mb << 20);
  read_and_split(problem, settings, cache, path);
  ImageLoader images(settings, cache, context);
  const Plan plan = plan_training(settings, situation_of(problem, model, images));
  images = ImageLoader(plan.settings, cache, context);
  announce(problem, model, path);
  context.log.info("{}", describe_split(data));
  writer.start(heading_of(problem, plan.settings, path, command));
  const Run run{plan, data, *objective, context, saved, writer};
  return conclude(run, model, images, train_plainly(run, model, images));
}

}  // namespace vit
