#include "flows/fine_tune.h"

#include <ATen/ATen.h>

#include "base/text.h"
#include "train/token_loader.h"

namespace vit {
namespace {

/// A fine-tune that leaves less than this share of the baseline's error would probably gain more with more time.
constexpr double kLargeGain = 0.95;

/// Compares a fine-tune with its baseline, on images that neither has learned from.
class Validation {
 public:
  Validation(const Run& run, std::span<const Sample> held_out, Tensor baseline_outputs)
      : run_(&run), targets_(run.objective.targets_of(held_out)), baseline_outputs_(std::move(baseline_outputs)) {
    if (!run.resumed_from) return;
    const Json& values = run.resumed_from->resume.values;
    passed_ = values.at(kPassedKey);
    tried_early_ = values.value(kTriedEarlyKey, false);
    calibration_.for_each_field([&](const char* key, auto& field) { values.at(key).get_to(field); });
  }

  bool tried_early() const { return tried_early_; }
  bool passed() const { return passed_; }
  bool gained_much() const { return gained_much_; }
  const Calibration& calibration() const { return calibration_; }

  void compare(const Tensor& tuned_outputs) {
    const Objective& objective = run_->objective;
    const auto error_of = [&](const Tensor& outputs) {
      return run_->context.ranks.broadcast(objective.calibrated_errors(outputs, targets_).mean().item<double>());
    };
    const auto percent_of = [&](const Tensor& outputs) { return 100 * objective.mean_figure(outputs, targets_); };
    const double before = error_of(baseline_outputs_);
    const double after = error_of(tuned_outputs);
    run_->context.log.info("On the held-out images: the head alone {:.1f}% (error {:.4f}), fine-tuned {:.1f}% ({:.4f})",
                           percent_of(baseline_outputs_), before, percent_of(tuned_outputs), after);
    tried_early_ = true;
    passed_ = after < before;
    gained_much_ = after < kLargeGain * before;
    if (passed_) calibration_ = objective.calibrate(tuned_outputs, targets_);  // Which its error was measured with.
  }

  Json state() const {
    Json values{{kPassedKey, passed_}, {kTriedEarlyKey, tried_early_}};
    Calibration(calibration_).for_each_field([&](const char* key, const auto& field) { values[key] = field; });
    return values;
  }

 private:
  // As checkpoints spell them.
  static constexpr auto kPassedKey = "judged";
  static constexpr auto kTriedEarlyKey = "asked_early";

  const Run* run_;
  Tensor targets_;
  Tensor baseline_outputs_;
  bool tried_early_ = false;
  bool passed_ = false;
  bool gained_much_ = false;
  Calibration calibration_;
};

/// It is validated well before its end, so that the held-out images can be trained on as well. Only a pass is final
/// then, since weights are noisy while the rate is high.
Outcome train_and_validate(const Run& run, Training& training, Validation& validation,
                           const std::function<Tensor()>& final_outputs) {
  const bool stops_early = run.plan.settings.train.patience > 0;  // Which needs the held-out images to the end.
  training.keep_in_checkpoints(validation.state());
  if (!validation.tried_early() && !validation.passed() && !stops_early) {
    training.run_to(kValidateAt);
    if (!training.finished()) validation.compare(training.held_out_outputs());
    training.keep_in_checkpoints(validation.state());
  }
  if (validation.passed()) training.release_held_out();
  Outcome outcome = training.finish();
  if (!validation.passed()) validation.compare(final_outputs());
  outcome.calibration = validation.calibration();
  return outcome;
}

bool train_from(const Run& run, const Baseline& baseline, Model& model, const Loader& loader, Outcome& outcome) {
  const Settings& settings = run.plan.settings;
  const Log& log = run.context.log;
  const StateDict before = model.copy_from_layer(run.plan.first_trained_layer);
  model.restore(baseline.weights);
  log.info("Fine-tuning the last {} of {} blocks; {} images are held out to validate it", *settings.adapt.blocks,
           settings.model.depth, baseline.held_out.size());
  Validation validation(run, baseline.held_out, baseline.outputs);
  Training training(run, model, loader, baseline.held_out, outcome.observations.history);
  Outcome tuned =
      train_and_validate(run, training, validation, [&] { return loader.outputs(model, baseline.held_out); });

  log.info("Keeping the {}", validation.passed() ? "fine-tuned model" : "head alone");
  const int64_t most_steps = kMostFineTuneEpochs * ceil_div(std::ssize(run.data.train), *settings.train.batch_size);
  if (validation.gained_much() && tuned.steps < most_steps)
    log.info("More time would probably help: try --time-limit {:.0f}m",
             std::ceil(run.context.clock.seconds() * 4 / 60));
  outcome.observations = std::move(tuned.observations);
  outcome.steps = tuned.steps;
  if (tuned.throughput.images > 0) outcome.throughput = tuned.throughput;
  if (validation.passed()) {
    outcome.calibration = tuned.calibration;
  } else {
    model.restore(before);
  }
  return validation.passed();
}

}  // namespace

bool fine_tune(const Run& run, const Baseline& baseline, Model& model, Outcome& outcome) {
  const auto& [settings, reuse] = std::tie(run.plan.settings, run.plan.reuse);
  const int64_t steps = run.plan.steps(ceil_div(std::ssize(run.data.train), *settings.train.batch_size));
  if (baseline.held_out.empty() || steps == 0) return false;
  if (baseline.held_out.size() < kFewestHeldOut) {
    run.context.log.warn("only {} held-out images will validate the fine-tune, so the choice is mostly chance",
                         baseline.held_out.size());
  }
  const bool keeps_all_tokens = reuse.kept_images >= std::ssize(run.data.train);
  ImageCache cache(keeps_all_tokens ? 0 : settings.data.cache_mb << 20);
  ImageLoader images(settings, cache, run.context);
  if (reuse.blocks == 0) {
    images.keep_on_gpu(run.data.train);
    return train_from(run, baseline, model, images, outcome);
  }
  FrozenBlocks frozen(model, images, reuse.blocks, std::nullopt, run.context);
  const auto kept = std::span(run.data.train).first(std::min(reuse.kept_images, std::ssize(run.data.train)));
  frozen.keep_tokens(kept, "Frozen blocks");
  return train_from(run, baseline, model, TokenLoader(frozen, reuse.patches_in_view, settings.train), outcome);
}

}  // namespace vit
