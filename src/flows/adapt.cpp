#include "flows/adapt.h"

#include <ATen/ATen.h>

#include "base/text.h"
#include "flows/frozen_pass.h"

namespace vit {
namespace {

/// A fine-tune that leaves less than this share of the frozen model's error would probably gain more with more time.
constexpr double kLargeGain = 0.95;

/// With fewer evaluation images, their score is too rough to report where all images can be cross-validated.
constexpr size_t kEnoughToScore = 1000;

HeadChoice choose_head(const Run& run, const FrozenPass& pass) {
  const TrainingContext& context = run.context;
  const TrainSettings& settings = run.plan.settings.train;
  const double started = context.clock.seconds();
  const HeadChoice choice = context.ranks.broadcast(run.objective.choose_head(
      pass.features_of(run.data.train), run.data.train, settings, [&] { context.throw_if_stopping(); }));
  context.log.info("Head chosen in {} (penalty {}, temperature {:.2f})",
                   format_duration(context.clock.seconds() - started), choice.penalty, choice.calibration.temperature);
  warn_if_overrun("choosing the head", started, settings, context);
  if (choice.score) {
    context.log.info("Cross-validated {} on the training images, with look-alikes held out together: {:.1f}%",
                     run.objective.figure_name(), 100 * *choice.score);
  }
  return choice;
}

std::optional<Evaluation> cross_validate(const Run& run, const FrozenPass& pass) {
  const TrainSettings& settings = run.plan.settings.train;
  const double started = run.context.clock.seconds();
  const bool has_time = settings.time_limit.value == 0 || started < settings.time_limit.value;
  if (!run.data.splits_itself || run.data.eval.size() >= kEnoughToScore || !has_time) return std::nullopt;
  const auto [rows, outputs] = run.objective.cross_validate(pass.features, pass.samples, settings);
  warn_if_overrun("cross-validating the head", started, settings, run.context);
  if (rows.empty()) return std::nullopt;
  std::vector<Sample> scored;
  for (const int64_t row : rows) scored.push_back(pass.samples[row]);
  return run.data.task->score(array_of(outputs), scored).evaluation;
}

void keep_frozen(const Run& run, const FrozenPass& pass, const HeadChoice& choice, Model& model, Outcome& outcome) {
  const TrainingData& data = run.data;
  const double started = run.context.clock.seconds();
  const LinearHead head =
      run.objective.fit_head(pass.features_of(data.train), data.train, run.plan.settings.train, choice.penalty);
  model.set_head(head.weight, head.bias);
  warn_if_overrun("fitting the head", started, run.plan.settings.train, run.context);
  outcome.calibration = choice.calibration;
  if (data.splits_itself) outcome.eval_outputs = head.outputs(pass.features_of(data.eval));
  outcome.cross_validation = cross_validate(run, pass);
}

bool should_fine_tune(const Run& run, const HeadChoice& choice) {
  const Settings& settings = run.plan.settings;
  const Log& log = run.context.log;
  if (run.plan.fine_tune == FineTune::always) return true;
  if (settings.train.epochs != kAuto) return false;  // It was asked to have none.
  if (choice.score && std::min(*choice.score, choice.balanced_score) >= settings.adapt.good_enough) {
    log.info("That leaves little to gain from a fine-tune; --epochs N tries one all the same");
    return false;
  }
  if (static_cast<double>(run.data.train.size()) * settings.train.holdout_fraction < kFewestHeldOut) {
    log.info("Too few images to validate a fine-tune on, so more images would help most; --epochs N tries one anyway");
    return false;
  }
  if (run.plan.fine_tune == FineTune::never) log.info("More time would allow a fine-tune, which would probably help");
  return run.plan.fine_tune != FineTune::never;
}

/// Compares a fine-tune with the frozen model, on images that neither has learned from.
class Validation {
 public:
  Validation(const Run& run, std::span<const Sample> held_out, Tensor frozen_outputs)
      : run_(&run), targets_(run.objective.targets_of(held_out)), frozen_outputs_(std::move(frozen_outputs)) {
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
      return run_->context.ranks.broadcast(objective.validation_error(outputs, targets_));
    };
    const auto percent_of = [&](const Tensor& outputs) {
      return 100 * objective.figure(outputs, targets_).item<double>() / static_cast<double>(outputs.size(0));
    };
    const double before = error_of(frozen_outputs_);
    const double after = error_of(tuned_outputs);
    run_->context.log.info("On the held-out images: frozen {:.1f}% (error {:.4f}), fine-tuned {:.1f}% ({:.4f})",
                           percent_of(frozen_outputs_), before, percent_of(tuned_outputs), after);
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
  Tensor frozen_outputs_;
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

struct Attempt {
  Outcome outcome;
  bool kept = false;  ///< Otherwise the model has its backbone back.
};

Attempt fine_tune(const Run& run, const FrozenPass& pass, double penalty, Model& model, const Loader& loader,
                  Outcome frozen) {
  const Settings& settings = run.plan.settings;
  const Log& log = run.context.log;
  const int64_t steps_per_epoch = ceil_div(std::ssize(run.data.train), *settings.train.batch_size);
  std::vector<Sample> rest = run.data.train;
  const std::vector<Sample> held_out = hold_out(rest, settings);
  if (held_out.empty() || run.plan.steps(steps_per_epoch) == 0) return {std::move(frozen)};
  if (held_out.size() < kFewestHeldOut)
    log.warn("only {} held-out images will validate the fine-tune, so the choice is mostly chance", held_out.size());

  const LinearHead head = run.objective.fit_head(pass.features_of(rest), rest, settings.train, penalty);
  const Arrays backbone = snapshot(model.state_dict());
  model.set_head(head.weight, head.bias);
  log.info("Fine-tuning the last {} of {} blocks; {} images are held out to validate it", *settings.adapt.blocks,
           settings.model.depth, held_out.size());
  Validation validation(run, held_out, head.outputs(pass.features_of(held_out)));
  Training training(run, model, loader, held_out, frozen.observations.history);
  Outcome outcome = train_and_validate(run, training, validation, [&] { return loader.outputs(model, held_out); });

  log.info("Keeping the {} model", validation.passed() ? "fine-tuned" : "frozen");
  if (!validation.passed()) model.assign(backbone);
  if (validation.gained_much() && outcome.steps < kMostFineTuneEpochs * steps_per_epoch) {
    log.info("More time would probably help: try --time-limit {:.0f}m",
             std::ceil(run.context.clock.seconds() * 4 / 60));
  }
  if (outcome.throughput.images == 0) outcome.throughput = pass.throughput;
  return {std::move(outcome), validation.passed()};
}

}  // namespace

Outcome adapt(const Run& run, TrainingData& data, Model& model, ImageLoader& images) {
  TokenLoader tokens(model, images, run.plan.reuse, run.plan.settings.train, run.context);
  const FrozenPass pass = run_frozen_pass(run, data, tokens);
  const HeadChoice choice = choose_head(run, pass);
  Attempt attempt{{.throughput = pass.throughput}};
  if (choice.score) attempt.outcome.observations.note(0, "holdout_", {{run.objective.figure_name(), *choice.score}});

  if (should_fine_tune(run, choice)) {
    const bool reuses_tokens = run.plan.reuse.blocks > 0;
    if (!reuses_tokens) images.keep_on_gpu(data.train);
    const Loader& loader = reuses_tokens ? static_cast<const Loader&>(tokens) : images;
    attempt = fine_tune(run, pass, choice.penalty, model, loader, std::move(attempt.outcome));
  }
  attempt.outcome.cross_validated_score = choice.score;
  if (!attempt.kept) keep_frozen(run, pass, choice, model, attempt.outcome);
  return std::move(attempt.outcome);
}

}  // namespace vit
