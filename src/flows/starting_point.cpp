#include "flows/starting_point.h"

#include "base/error.h"
#include "base/text.h"
#include "store/locate.h"
#include "store/run_folder.h"
#include "train/init.h"
#include "weights/model_file.h"
#include "weights/positions.h"

namespace vit {
namespace {

std::optional<Checkpoint> newest_whole_checkpoint(const fs::path& folder, Config& config, const Log& log) {
  for (const fs::path& path : periodic_checkpoints(folder)) {
    Checkpoint saved;
    try {
      saved = load_checkpoint(path);
    } catch (const Error& error) {
      log.warn("{}; going back further", error.what());
      continue;
    }
    Settings& began = saved.config.settings;
    if (began.adapt.enabled && began.adapt.survey_size == kAuto)
      began.adapt.survey_size = began.model.image_size;  // As in 0.1.0.
    config.continue_run(began, path);                    // In case config.yaml was edited.
    return saved;
  }
  return std::nullopt;
}

bool head_fits(const Checkpoint& pretrained, const Task& task, const ModelSettings& model) {
  const ModelSettings& theirs = pretrained.config.settings.model;
  const auto meaning = [](const Classes& classes) { return std::tie(classes.names, classes.centre, classes.spread); };
  return pretrained.task() == task.kind() && meaning(pretrained.classes) == meaning(task.classes()) &&
         theirs.pool == model.pool && theirs.depth == model.depth;
}

}  // namespace

std::optional<Checkpoint> open_pretrained(Config& config, const TrainingContext& context) {
  const std::string name = config.settings.model.pretrained;
  if (name.empty()) return std::nullopt;
  if (context.ranks.is_first() && context.ranks.count() > 1) locate_model(name, context);
  context.ranks.wait_for_the_first();  // The others then find it in the cache.
  Checkpoint pretrained = ModelFile(locate_model(name, context)).read(config, context.log);
  pretrained.weights = widened(std::move(pretrained.weights), pretrained.int8);
  const PixelReading reading = config.settings.preprocess.reading;  // Which follows the data, not the weights.
  config.adopt(pretrained.config, name);
  config.settings.preprocess.reading = reading;
  config.validate();
  return pretrained;
}

Model make_model(const Settings& settings, const std::optional<Checkpoint>& pretrained, const Task& task,
                 c10::Device device) {
  const Architecture architecture(settings.model, settings.preprocess, task.outputs());
  return with_error_prefix(settings.model.pretrained, [&] {
    return Model(architecture, starting_weights(architecture, pretrained, task, settings.train.seed), device);
  });
}

Arrays starting_weights(const Architecture& model, const std::optional<Checkpoint>& pretrained, const Task& task,
                        int64_t seed) {
  if (!pretrained) return initial_weights(model, seed);
  Arrays weights = with_fitted_positions(pretrained->weights, model.settings, pretrained->trained_size);
  const ModelSettings& theirs = pretrained->config.settings.model;
  if (head_fits(*pretrained, task, model.settings)) return weights;
  for (const Parameter& parameter : Architecture(theirs, {}, std::ssize(pretrained->classes.names)).parameters) {
    const bool in_dropped_block = parameter.layer > model.depth() && parameter.layer <= theirs.depth;
    if (parameter.role == ParameterRole::head || in_dropped_block) weights.erase(parameter.name);
  }
  for (const Parameter& parameter : model.parameters) {
    // A random head would disturb the features.
    if (parameter.role == ParameterRole::head) weights[parameter.name] = Array::full(parameter.shape, 0);
  }
  return weights;
}

std::optional<Checkpoint> find_resume_point(const fs::path& folder, Config& config, const TrainingContext& context) {
  std::optional<Checkpoint> saved = newest_whole_checkpoint(folder, config, context.log);
  const int64_t step = saved ? saved->resume.values.value("step", 0) : 0;
  if (context.ranks.broadcast(step) != step)
    fail("{}: to resume, every process must see the same run folder", folder.string());
  return saved;
}

int64_t trained_grid_of(const Checkpoint& pretrained) {
  const Size grid = grid_of_positions(pretrained.weights, pretrained.config.settings.model, pretrained.trained_size);
  return std::llround(std::sqrt(grid.area()));
}

std::vector<uint64_t> images_behind(const Checkpoint& pretrained) {
  std::vector<uint64_t> hashes;
  std::ranges::set_union(pretrained.training_images, pretrained.ancestors_images, std::back_inserter(hashes));
  return hashes;
}

void tell_of_new_head(const Checkpoint& pretrained, const Task& task, const Settings& settings, const Log& log) {
  const std::vector<std::string>& theirs = pretrained.classes.names;
  if (theirs.empty() || head_fits(pretrained, task, settings.model)) return;
  std::vector<std::string> lost;
  const std::set<std::string> ours(std::from_range, task.classes().names);
  std::ranges::copy_if(theirs, std::back_inserter(lost), [&](const std::string& name) { return !ours.contains(name); });
  if (!lost.empty() && lost.size() < theirs.size()) {
    log.warn("the data has no images of {}, so the new model drops what {} knew of them", first_few(lost),
             settings.model.pretrained);
  } else {
    log.info("The head of {}, for {} classes, is replaced by a new one", settings.model.pretrained, theirs.size());
  }
}

}  // namespace vit
