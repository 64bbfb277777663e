#include "predict/predictor.h"

#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "dataset/image_cache.h"
#include "image/dead_leaves.h"
#include "runtime/unfamiliarity.h"
#include "task/thresholds.h"
#include "weights/positions.h"

namespace vit {
namespace {

Settings settings_for(Config asked, const Config& own, const fs::path& file) {
  asked.adopt(own, file);
  Settings& settings = asked.settings;
  // A recipe's `auto` has no data to follow here.
  if (settings.model.image_size == kAuto) settings.model.image_size = own.settings.model.image_size;
  if (settings.preprocess.resize == Resize::automatic) settings.preprocess.resize = own.settings.preprocess.resize;
  settings.data.task = own.settings.data.task;
  settings.train = {};  // Not used here, so not checked either.
  settings.adapt = {};
  asked.validate();
  return settings;
}

/// A model that was not trained here has no pictures of its own to calibrate int8 on.
Quantizations calibrated_on_a_drawing(const Architecture& model, const Arrays& weights, const Preprocessor& input) {
  const Image drawing = input.from_rgb(dead_leaves((*model.settings.image_size).height));
  return calibrate_int8(model, weights, {&drawing, 1});
}

/// Leaves the checkpoint with the weights that the network has.
Network network_of(Checkpoint& checkpoint, const Settings& settings, const Preprocessor& input, Precision precision,
                   const fs::path& file) {
  return with_error_prefix(file.string(), [&] {
    checkpoint.weights = with_fitted_positions(std::move(checkpoint.weights), settings.model, checkpoint.trained_size);
    Architecture model(settings.model, settings.preprocess, std::ssize(checkpoint.classes.names));
    if (precision == Precision::int8 && checkpoint.int8.empty())
      checkpoint.int8 = calibrated_on_a_drawing(model, checkpoint.weights, input);
    return Network(std::move(model), checkpoint.weights, precision, checkpoint.int8);
  });
}

}  // namespace

Predictor::Predictor(ModelFile file, Checkpoint checkpoint, const Config& asked, const Machine& machine,
                     const Upload& upload)
    : file_(std::move(file)),
      checkpoint_(std::move(checkpoint)),
      settings_(settings_for(asked, checkpoint_.config, path())),
      preprocessor_(settings_.model, settings_.preprocess),
      task_(make_task(checkpoint_.task(), checkpoint_.classes)),
      network_(network_of(checkpoint_, settings_, preprocessor_, machine.precision, path())),
      encoders_(machine.gpu ? upload(network_.architecture(), widened(checkpoint_.weights, checkpoint_.int8), machine)
                            : network_.encoders()) {
  const auto makes_features = [](const Settings& s) {
    return std::tie(s.model.image_size, s.model.pool, s.model.unit_features, s.preprocess.mean, s.preprocess.stddev);
  };
  if (makes_features(settings_) != makes_features(checkpoint_.config.settings)) checkpoint_.familiarity.reset();
  if (checkpoint_.familiarity) encoders_.outputs = with_unfamiliarity(encoders_.both, *checkpoint_.familiarity);
  checkpoint_.weights.clear();
  for (auto& [name, quantization] : checkpoint_.int8) quantization.steps.clear();
  checkpoint_.resume = {};
  file_.finish_reading();
}

void Predictor::require_head() const {
  if (!checkpoint_.unusable_head.empty()) {
    fail<UsageError>(
        "{} has a head for {}, which vit cannot predict with. It still serves for `vit embed` and "
        "--pretrained",
        path().string(), checkpoint_.unusable_head);
  }
  if (task_->outputs() > 0) return;
  fail<UsageError>("{} has no classifier head. {} with `vit train DATA --pretrained MODEL`, or use `vit embed`",
                   path().string(),
                   settings_.model.pool == Pool::attention ? "Give it --classes A,B,…, train one" : "Train one");
}

Pictures Predictor::reading(std::span<Sample> samples) const {
  return {std::ssize(samples), [this, samples](int64_t i) { return load_sample(samples[i], preprocessor_); }};
}

void Predictor::set_thresholds(const std::map<std::string, double>& thresholds) {
  for (const auto& [name, threshold] : thresholds) {
    const std::string label = canonical_name(name);
    require_classes(*task_, {{label, threshold}}, "--threshold");
    if (threshold < 0 || threshold > 1 || std::isnan(threshold))
      fail<UsageError>("--threshold: {} is not a probability from 0 to 1", threshold);
    checkpoint_.calibration.thresholds[label] = threshold;
  }
}

Prediction Predictor::answer(std::span<const float> row, int top_k) const {
  Prediction prediction = task_->answer(outputs_in(row), calibration(), top_k);
  if (familiarity()) prediction.unfamiliarity = row.back();
  return prediction;
}

Extracted Predictor::rows(const Pictures& pictures) const {
  require_head();
  return checked(extract(encoders_.outputs, pictures));
}

Extracted Predictor::features(const Pictures& pictures) const { return checked(extract(encoders_.features, pictures)); }

Arrays Predictor::full_weights() const {
  Arrays weights = file_.read_weights(checkpoint_.trained_size);
  if (task_->outputs() > 0)  // A head that was made from names is in no file.
    weights.insert({{"head.weight", network_.weights().head_weight}, {"head.bias", network_.weights().head_bias}});
  return with_fitted_positions(std::move(weights), settings_.model, checkpoint_.trained_size);
}

Extracted Predictor::checked(Extracted result) const {
  if (!std::ranges::all_of(result.rows.floats(), [](float value) { return std::isfinite(value); }))
    fail("{}: the model's output is not finite; its weights are damaged", path().string());
  return result;
}

}  // namespace vit
