#include "flows/starting_point.h"

#include "base/error.h"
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
    config.continue_run(saved.config.settings, path);  // In case config.yaml was edited.
    return saved;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Checkpoint> open_pretrained(Config& config, const TrainingContext& context) {
  const std::string name = config.settings.model.pretrained;
  if (name.empty()) return std::nullopt;
  if (context.ranks.is_first() && context.ranks.count() > 1) locate_model(name, context);
  context.ranks.wait_for_the_first();  // The others then find it in the cache.
  Checkpoint pretrained = ModelFile(locate_model(name, context)).read(config, context.log);
  config.adopt(pretrained.config, name);
  config.validate();
  return pretrained;
}

Arrays starting_weights(const Architecture& model, const std::optional<Checkpoint>& pretrained, const Classes& classes,
                        int64_t seed) {
  if (!pretrained) return initial_weights(model, seed);
  Arrays weights = with_fitted_positions(pretrained->weights, model.settings);
  const ModelSettings& theirs = pretrained->config.settings.model;
  const bool head_fits = pretrained->classes.names == classes.names && theirs.pool == model.settings.pool;
  if (head_fits) return weights;
  for (const Parameter& parameter : Architecture(theirs, {}, std::ssize(pretrained->classes.names)).parameters) {
    if (parameter.role == ParameterRole::head) weights.erase(parameter.name);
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

void require_same_data(const Checkpoint& saved, const TrainingData& data, const fs::path& folder) {
  if (saved.resume.values.value("data", int64_t{0}) == data.fingerprint()) return;
  const auto now = data.train_hashes();
  std::vector<uint64_t> common;
  std::ranges::set_intersection(now, saved.training_images, std::back_inserter(common));
  const size_t added = now.size() - common.size();
  const size_t gone = saved.training_images.size() - common.size();
  fail<UsageError>("cannot resume {} with other data: {}", folder.string(),
                   added + gone == 0 ? "the images are the same, but their classes changed"
                                     : fmt::format("{} training images are new and {} are gone", added, gone));
}

}  // namespace vit
