#include "flows/adapt.h"

#include <ATen/ATen.h>

#include "base/text.h"
#include "dataset/split.h"
#include "flows/conclusion.h"
#include "flows/fine_tune.h"
#include "flows/ladder.h"
#include "flows/latency.h"
#include "flows/preparation.h"
#include "flows/survey.h"

namespace vit {
namespace {

/// With fewer evaluation images, their score is too rough to report where all images can be cross-validated.
constexpr size_t kEnoughToScore = 1000;

/// Training the last block nearly always gains, and the held-out images are few. So it is given up only if they find
/// it worse by this many standard errors.
constexpr double kClearLoss = 2;

/// Of a time limit. With less left, the last block is not trained.
constexpr double kShareForHead = 0.2;

void thin_out_to_fit_the_time(const Problem& problem, const Settings& settings, Candidate& first) {
  TrainingData& data = problem.data;
  Situation situation = situation_of(problem, first.model(), first.images());
  situation.train_images = first.frozen().count_new(data.train);
  const double share = situation.train_images > 0 ? plan_train_share(settings, situation) : 1;
  if (share == 1) return;
  const size_t all = data.train.size();
  split_off(data.train, 1 - share, stream_key(settings.data.split_seed, Purpose::holdout));
  data.unused = static_cast<int64_t>(all - data.train.size());
  problem.context.log.warn("the time limit leaves room for only {} of the {} training images; more time would help",
                           data.train.size(), all);
}

bool can_validate(const Problem& problem, const Settings& settings) {
  return static_cast<double>(problem.data.train.size()) * settings.train.holdout_fraction >= kFewestHeldOut;
}

/// The head of one candidate, and the model that it leaves.
class CandidateHead {
 public:
  CandidateHead(const Problem& problem, const Probed& probed)
      : problem_(&problem),
        probed_(&probed),
        model_(&probed.candidate->model()),
        settings_(&probed.candidate->settings()) {}

  /// Trains the last block too, where that can gain. Otherwise the head is linear.
  void fit() {
    if (!should_train_last_block() || !train_last_block()) fit_linear();
  }

  const Calibration& calibration() const { return calibration_; }

  const Baseline& baseline() {
    if (!baseline_) baseline_ = linear_baseline().second;
    return *baseline_;
  }

  /// With as little work as its kind allows. The model must be as fit() left it.
  void score(Outcome& outcome) const {
    const TrainingData& data = problem_->data;
    FrozenBlocks& frozen = probed_->candidate->frozen();
    if (data.eval.empty()) return;
    const double started = problem_->context.clock.seconds();
    outcome.eval_outputs =
        linear_ ? linear_->outputs(frozen.features(data.eval, {}, "Scoring")) : frozen.exact_outputs(data.eval);
    warn_if_overrun("scoring the evaluation images", started, settings_->train, problem_->context);
    if (linear_) outcome.cross_validation = cross_validate();
  }

 private:
  bool should_train_last_block() const {
    const TrainingContext& context = problem_->context;
    const double limit = settings_->train.time_limit.value;
    // A resumed run goes on from a fine-tune, which there was time for.
    const bool has_time = limit == 0 || problem_->resumed_from ||
                          context.ranks.broadcast(context.clock.seconds() < (1 - kShareForHead) * limit);
    return trains_last_block(*settings_) && !leaves_little_to_gain(probed_->choice, *settings_) &&
           can_validate(*problem_, *settings_) && has_time;
  }

  /// Fitted without the images that it holds out. The model stays as it is.
  std::pair<LinearHead, Baseline> linear_baseline() const {
    std::vector<Sample> rest = problem_->data.train;
    Baseline baseline{hold_out(rest, *settings_)};
    const LinearHead linear = probed_->fit(problem_->objective, rest);
    baseline.outputs = linear.outputs(probed_->features_of(baseline.held_out));
    const StateDict before = last_layers();
    model_->set_head(linear.weight, linear.bias);
    baseline.weights = last_layers();
    model_->restore(before);
    return {linear, std::move(baseline)};
  }

  StateDict last_layers() const { return model_->copy_from_layer(model_->architecture().depth()); }

  /// It is validated well before its end, so that a loser is dropped early and the held-out images are learned too.
  bool train_last_block() {
    const Objective& objective = problem_->objective;
    const TrainingContext& context = problem_->context;
    const Stopwatch watch;
    const auto [linear, before] = linear_baseline();
    baseline_ = before;
    if (before.held_out.size() < kFewestHeldOut) return false;
    HeadTraining training(*problem_, *probed_, linear, before.held_out);
    training.run_to(kValidateAt);
    const Tensor outputs = training.held_out_outputs();
    const Tensor targets = objective.targets_of(before.held_out);
    const Tensor losses =
        objective.calibrated_errors(outputs, targets) - objective.calibrated_errors(before.outputs, targets);
    const double standard_error = losses.std().item<double>() / std::sqrt(losses.size(0));
    const bool holds_its_own = context.ranks.broadcast(losses.mean().item<double>() <= kClearLoss * standard_error);
    context.log.info("On {} held-out images: the linear head {:.1f}%, with the last block trained {:.1f}%",
                     before.held_out.size(), 100 * objective.mean_figure(before.outputs, targets),
                     100 * objective.mean_figure(outputs, targets));
    if (!holds_its_own) {
      context.log.info("Keeping the linear head");
      model_->restore(before.weights);
      return false;
    }
    baseline_ = {before.held_out, last_layers(), outputs};
    calibration_ = objective.calibrate(outputs, targets);
    training.release_held_out();
    training.run_to(1);
    warn_if_overrun("training the last block", context.clock.seconds() - watch.seconds(), settings_->train, context);
    context.log.info("Last block trained in {}", format_duration(watch.seconds()));
    return true;
  }

  void fit_linear() {
    const double started = problem_->context.clock.seconds();
    linear_ = probed_->fit(problem_->objective, problem_->data.train);
    model_->set_head(linear_->weight, linear_->bias);
    calibration_ = probed_->choice.calibration;
    warn_if_overrun("fitting the head", started, settings_->train, problem_->context);
  }

  std::optional<Evaluation> cross_validate() const {
    const TrainingData& data = problem_->data;
    const TrainingContext& context = problem_->context;
    const TrainSettings& settings = settings_->train;
    const double started = context.ranks.broadcast(context.clock.seconds());
    const bool has_time = settings.time_limit.value == 0 || started < settings.time_limit.value;
    if (!data.splits_itself || data.eval.size() >= kEnoughToScore || !has_time) return std::nullopt;
    const std::vector<Sample> samples = surveyed_samples(data);
    const Tensor features = probed_->candidate->frozen().features(samples, {}, "Scoring");
    const auto [rows, outputs] = problem_->objective.cross_validate(features, samples, settings);
    warn_if_overrun("cross-validating the head", started, settings, context);
    if (rows.empty()) return std::nullopt;
    std::vector<Sample> scored;
    for (const int64_t row : rows) scored.push_back(samples[row]);
    return data.task->score(array_of(outputs), scored).evaluation;
  }

  const Problem* problem_;
  const Probed* probed_;
  Model* model_;
  const Settings* settings_;
  std::optional<LinearHead> linear_;  // Nothing if the last block was trained.
  std::optional<Baseline> baseline_;
  Calibration calibration_;
};

bool should_fine_tune(const Problem& problem, const Plan& plan, const HeadChoice& choice) {
  const Settings& settings = plan.settings;
  const Log& log = problem.context.log;
  if (plan.fine_tune == FineTune::always) return true;
  if (settings.train.epochs != kAuto || settings.adapt.blocks == 0) return false;  // It was asked to have none.
  if (leaves_little_to_gain(choice, settings)) {
    log.info("That leaves little to gain from a fine-tune; --epochs N tries one all the same");
    return false;
  }
  if (!can_validate(problem, settings)) {
    log.info("Too few images to validate a fine-tune on, so more images would help most; --epochs N tries one anyway");
    return false;
  }
  if (plan.fine_tune == FineTune::never)
    log.info("A longer --time-limit would allow a fine-tune of more blocks, which may help");
  return plan.fine_tune != FineTune::never;
}

void tell_of(const Problem& problem, const Probed& probed) {
  const Log& log = problem.context.log;
  const HeadChoice& choice = probed.choice;
  log.info("Using {} blocks at {} px (penalty {}, temperature {:.2f})", probed.candidate->settings().model.depth,
           probed.candidate->size(), choice.penalty, choice.calibration.temperature);
  const Settings& settings = probed.candidate->settings();
  if (settings.adapt.max_latency.value > 0)
    log.info("It predicts in {:.3g} ms here", 1000 * LatencyMeter(problem).seconds_of(settings));
  if (!choice.score) return;
  log.info("Cross-validated {} of a linear head on the training images, with look-alikes held out together: {:.1f}%",
           problem.objective.figure_name(), 100 * *choice.score);
}

}  // namespace

TrainResult adapt(const Problem& problem, const InputPlan& input, RunWriter& writer, const std::string& command) {
  const auto write_config = [&](const Settings& settings) {
    writer.start(heading_of(problem, settings, writer.path(), command));
  };
  auto first = survey_candidate(input.settings, problem.pretrained, *problem.data.task, problem.context);
  read_and_split(problem, first->settings(), first->image_cache(), writer.path());
  require_reachable_latency(problem, input);
  thin_out_to_fit_the_time(problem, input.settings, *first);
  announce(problem, first->model(), writer.path());
  write_config(input.settings);

  Outcome outcome{.throughput = survey(problem, *first)};
  const Probed probed = climb(problem, input, std::move(first));
  Candidate& chosen = *probed.candidate;
  tell_of(problem, probed);
  outcome.cross_validated_score = probed.choice.score;
  if (probed.choice.score)
    outcome.observations.note(0, "holdout_", {{problem.objective.figure_name(), *probed.choice.score}});
  CandidateHead head(problem, probed);
  head.fit();
  outcome.calibration = head.calibration();

  const Plan plan = plan_training(chosen.settings(), situation_of(problem, chosen.model(), chosen.images()));
  write_config(plan.settings);
  const Run run{plan, problem.data, problem.objective, problem.context, problem.resumed_from, writer};
  bool fine_tuned = false;
  if (should_fine_tune(problem, plan, probed.choice)) {
    chosen.frozen().forget_tokens();
    fine_tuned = fine_tune(run, head.baseline(), chosen.model(), outcome);
  }
  if (!fine_tuned) head.score(outcome);
  return conclude(run, chosen.model(), chosen.images(), std::move(outcome));
}

}  // namespace vit
