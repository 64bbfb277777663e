#include "flows/fine_tune.h"

#include <ATen/ATen.h>

#include "base/text.h"
#include "train/familiarity_fit.h"
#include "train/token_loader.h"

namespace vit {
namespace {

/// A fine-tune that leaves less than this share of the baseline's error would probably gain more with more time.
constexpr double kLargeGain = 0.95;

/// As a share of the baseline's.
double error_left(const Run& run, const HeldOut& baseline, const Tensor& tuned_outputs) {
  const Objective& objective = run.objective;
  const auto error_of = [&](const Tensor& outputs) {
    return run.context.ranks.broadcast(
        objective.held_out_errors(outputs, baseline.samples, run.data.train).mean().item<double>());
  };
  const auto percent_of = [&](const Tensor& outputs) {
    return 100 * objective.mean_figure(outputs, objective.targets_of(baseline.samples));
  };
  const double before = error_of(baseline.outputs);
  const double after = error_of(tuned_outputs);
  run.context.log.detail("On the held-out images: the head alone {:.1f}% (error {:.4f}), fine-tuned {:.1f}% ({:.4f})",
                         percent_of(baseline.outputs), before, percent_of(tuned_outputs), after);
  return after / before;
}

/// A fine-tune that began in format 1 was validated part of the way through. If it passed then, it kept the temperature
/// of that moment, which this returns, and learned the held-out images too.
std::optional<double> pass_as_in_format_one(const Run& run, const HeldOut& baseline, Training& training) {
  constexpr auto kPassed = "judged";
  constexpr auto kTried = "asked_early";
  constexpr auto kTemperature = "temperature";
  if (!run.resumed_from || !run.resumed_from->resume.values.contains(kPassed)) return std::nullopt;
  const Json& saved = run.resumed_from->resume.values;
  Json state{
      {kPassed, saved.at(kPassed)}, {kTried, saved.value(kTried, false)}, {kTemperature, saved.at(kTemperature)}};
  training.keep_in_checkpoints(state);
  if (state[kPassed] == false && state[kTried] == false && run.plan.settings.train.patience == 0) {
    training.run_to(kValidateAt);
    if (training.finished()) return std::nullopt;
    const Tensor outputs = training.held_out_outputs();
    state = {{kPassed, error_left(run, baseline, outputs) < 1},
             {kTried, true},
             {kTemperature, run.objective.calibrate(outputs, run.objective.targets_of(baseline.samples)).temperature}};
    training.keep_in_checkpoints(state);
  }
  if (state[kPassed] == false) return std::nullopt;
  training.release_held_out();
  return state[kTemperature].get<double>();
}

std::optional<Familiarity> familiarity_of(const Model& model, const Loader& loader, std::span<const Sample> all,
                                          std::span<const Sample> held_out) {
  std::vector<Sample> typical;
  std::ranges::set_difference(all.first(std::min(kTypicalImages, std::ssize(all))), held_out,
                              std::back_inserter(typical), {}, &Sample::hash, &Sample::hash);
  const auto unseen = held_out.first(std::min(kTypicalImages, std::ssize(held_out)));
  return fit_familiarity(loader.rows(model, typical, Stage::features), typical,
                         loader.rows(model, unseen, Stage::features));
}

/// The held-out images stay out to the end, since only then can they calibrate the weights that are kept.
bool train_from(const Run& run, const Baseline& baseline, Model& model, const Loader& loader, Outcome& outcome) {
  const Settings& settings = run.plan.settings;
  const Log& log = run.context.log;
  const std::span<const Sample> held_out = baseline.held_out.samples;
  const StateDict before = model.copy_from_layer(run.plan.first_trained_layer);
  model.restore(baseline.weights);
  log.info("Fine-tuning the last {} of {} blocks; {} images are held out to validate it", *settings.adapt.blocks,
           settings.model.depth, held_out.size());
  Training training(run, model, loader, held_out, outcome.observations.history);
  const std::optional<double> passed_early = pass_as_in_format_one(run, baseline.held_out, training);
  Outcome tuned = training.finish();
  outcome.observations = std::move(tuned.observations);
  outcome.steps = tuned.steps;
  if (tuned.throughput.images > 0) outcome.throughput = tuned.throughput;
  if (passed_early) {
    log.info("Keeping the fine-tuned model");
    outcome.calibration.temperature = *passed_early;
    return true;
  }

  const Tensor outputs = loader.outputs(model, held_out);
  const double left = error_left(run, baseline.held_out, outputs);
  const bool is_better = left < 1;
  log.info("{}", is_better ? "Keeping the fine-tuned model"
                           : "The fine-tune did not help, so the model from before it is kept");
  if (!is_better) {
    outcome.observations = {.history = std::move(outcome.observations.history), .history_is_of_the_model = false};
    model.restore(before);
    return false;
  }
  const int64_t most_steps = kMostFineTuneEpochs * ceil_div(std::ssize(run.data.train), *settings.train.batch_size);
  if (left < kLargeGain && tuned.steps < most_steps)
    outcome.diagnosis.seconds_that_would_help = 4 * run.context.clock.seconds();
  outcome.held_out = {baseline.held_out.samples, outputs};
  // It won with this temperature, however few the images. A shift for each tag would need more of them.
  if (settings.data.task == TaskKind::multiclass)
    outcome.calibration = run.objective.calibrate(outputs, run.objective.targets_of(held_out));
  outcome.familiarity = familiarity_of(model, loader, run.data.train, held_out);
  return true;
}

}  // namespace

bool fine_tune(const Run& run, const Baseline& baseline, Model& model, Outcome& outcome) {
  const auto& [settings, reuse] = std::tie(run.plan.settings, run.plan.reuse);
  const int64_t steps = run.plan.steps(ceil_div(std::ssize(run.data.train), *settings.train.batch_size));
  if (baseline.held_out.samples.empty() || steps == 0) return false;
  if (baseline.held_out.samples.size() < kFewestHeldOut) {
    run.context.log.warn("only {} held-out images will validate the fine-tune, so the choice is mostly chance",
                         baseline.held_out.samples.size());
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
