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

Settings settings_for(Config asked, const Checkpoint& checkpoint, const fs::path& file) {
  const Settings& own = checkpoint.config.settings;
  asked.adopt(checkpoint.config, file);
  Settings& settings = asked.settings;
  if (settings.model.image_size == kAuto) settings.model.image_size = own.model.image_size;
  if (settings.preprocess.resize == Resize::automatic) settings.preprocess.resize = own.preprocess.resize;
  settings.train = {};  // Not used here, so not checked either.
  settings.adapt = {};
  asked.validate();
  return settings;
}

}  // namespace

Predictor::Predictor(const LoadOptions& options)
    : runtime(start_runtime(options.runtime)),
      asked(read_config(options.config)),
      file(locate_model(options.model, options.on_progress)),
      checkpoint(open_model(file, asked)),
      settings(settings_for(asked, checkpoint, file)),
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

Predictor::Rows Predictor::logits(std::span<Sample> samples) const {
  require_head();
  return map(samples, model.classes(),
             [&](const Tensor& images) { return model.forward(images, runtime.pass()) / checkpoint.temperature; });
}

Predictor::Rows Predictor::features(std::span<Sample> samples) const {
  return map(samples, settings.model.feature_dim(),
             [&](const Tensor& images) { return model.features(images, runtime.pass()); });
}

Predictor::Rows Predictor::map(std::span<Sample> samples, int64_t width,
                               const std::function<Tensor(const Tensor&)>& compute) const {
  Rows rows{.errors = std::vector<std::string>(samples.size())};
  const auto load = [&](int64_t i) -> std::optional<Image> {
    try {
      return load_sample(samples[i], preprocessor);
    } catch (const Error& error) {
      rows.errors[i] = error.what();
      return std::nullopt;
    }
  };
  rows.values = map_images(model, std::ssize(samples), width, load, compute);
  if (!rows.values.isfinite().all().item<bool>())
    fail("{}: the model's output is not finite; its weights are damaged", file.string());
  return rows;
}

}  // namespace vit
