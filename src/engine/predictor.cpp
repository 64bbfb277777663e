#include "engine/predictor.h"

#include <ATen/ATen.h>

#include "base/error.h"
#include "checkpoint/import.h"
#include "checkpoint/open.h"
#include "data/dead_leaves.h"
#include "data/image_cache.h"
#include "engine/inference.h"
#include "engine/run_config.h"

namespace vit {
namespace {

Settings settings_for(Config asked, const Checkpoint& checkpoint, const fs::path& file,
                      const Predictor::ChooseGeometry& choose_geometry) {
  const Settings& own = checkpoint.config.settings;
  asked.adopt(checkpoint.config, file);
  Settings& settings = asked.settings;
  if (choose_geometry) choose_geometry(settings, grid_of_positions(checkpoint.weights, own.model));
  if (settings.model.image_size == kAuto) settings.model.image_size = own.model.image_size;
  if (settings.preprocess.resize == Resize::automatic) settings.preprocess.resize = own.preprocess.resize;
  settings.train = {};  // Not used here, so not checked either.
  settings.adapt = {};
  asked.validate();
  return settings;
}

}  // namespace

Predictor::Predictor(const LoadOptions& options)
    : Predictor(options.model, read_config(options.config), options.runtime, options.on_progress, {}) {}

Predictor::Predictor(const Config& recipe, const RuntimeOptions& options, const ProgressCallback& on_progress,
                     const ChooseGeometry& choose_geometry)
    : Predictor(recipe.settings.model.pretrained, recipe, options, on_progress, choose_geometry) {}

Predictor::Predictor(const std::string& name, Config config, const RuntimeOptions& options,
                     const ProgressCallback& on_progress, const ChooseGeometry& choose_geometry)
    : runtime(start_runtime(options)),
      asked(std::move(config)),
      file(locate_model(name, on_progress)),
      checkpoint(open_model(file, asked)),
      settings(settings_for(asked, checkpoint, file, choose_geometry)),
      model(settings.model, settings.preprocess, std::ssize(checkpoint.classes.names)),
      preprocessor(settings.model, settings.preprocess) {
  naming(file.string(), [&] {
    fit_positions(checkpoint.weights, settings.model);
    model.load(checkpoint.weights, runtime.device);
  });
  checkpoint.weights.clear();
  if (runtime.precision == ops::Precision::int8) {
    const std::array picture{preprocessor.from_rgb(dead_leaves(settings.model.image_size))};
    ops::calibrate([&] { model.features(stack_images(picture), runtime.pass()); });
  }
}

void Predictor::require_head() const {
  if (model.classes() > 0) return;
  fail<UsageError>("{} has no classifier head. Train one with `vit train DATA --pretrained`, or use `vit embed`",
                   file.string());
}

Predictor::Inputs Predictor::reading(std::span<Sample> samples) const {
  return {std::ssize(samples), [this, samples](int64_t i) { return load_sample(samples[i], preprocessor); }};
}

Predictor::Rows Predictor::logits(const Inputs& inputs) const {
  require_head();
  return map(inputs, model.classes(),
             [&](const Tensor& images) { return model.forward(images, runtime.pass()) / checkpoint.temperature; });
}

Predictor::Rows Predictor::features(const Inputs& inputs) const {
  return map(inputs, settings.model.feature_dim(),
             [&](const Tensor& images) { return model.features(images, runtime.pass()); });
}

Predictor::Rows Predictor::map(const Inputs& inputs, int64_t width,
                               const std::function<Tensor(const Tensor&)>& compute) const {
  Rows rows{.errors = std::vector<std::string>(inputs.count)};
  const auto load = [&](int64_t i) -> std::optional<Image> {
    try {
      return inputs.load(i);
    } catch (const Error& error) {
      rows.errors[i] = error.what();
      return std::nullopt;
    }
  };
  rows.values = map_images(model, inputs.count, width, load, compute);
  if (!rows.values.isfinite().all().item<bool>())
    fail("{}: the model's output is not finite; its weights are damaged", file.string());
  return rows;
}

}  // namespace vit
