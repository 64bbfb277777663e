#include "flows/candidate_head.h"

#include <ATen/ATen.h>

#include "base/text.h"
#include "dataset/split.h"
#include "flows/survey.h"
#include "train/familiarity_fit.h"

namespace vit {
namespace {

/// With fewer evaluation images, their score is too rough to report where all images can be cross-validated.
constexpr size_t kEnoughToScore = 1000;

/// Training the last block nearly always gains, and the held-out images are few. So it is given up only if they find
/// it worse by this many standard errors.
constexpr double kClearLoss = 2;

/// Of a time limit. With less left, the last block is not trained.
constexpr double kShareForHead = 0.2;

/// Thresholds and intervals come from folds, each with a last block of its own, until so many images have been
/// predicted, and so many of each class whose recall is asked for.
constexpr int64_t kFolds = 5;
constexpr size_t kEnoughPredicted = 400;
constexpr int64_t kEnoughOfAClass = 300;

/// A hard image leaves a good head unsure, whereas a wrong label falls as often on an easy one. So the surer half of
/// the answers for each class has about half of the wrong labels, and few other mistakes; but for those in classes that
/// it hardly knows.
int64_t estimate_wrong_labels(const Objective& objective, const HeldOut& held_out, double temperature) {
  constexpr double kNearlySure = 0.85;
  constexpr double kRecallOfKnownClass = 0.7;
  const auto [confidence, answer] = (held_out.outputs / temperature).softmax(1).max(1);
  const Tensor labels = objective.targets_of(held_out.samples);
  const Tensor recalls = at::bincount(labels, (answer == labels).to(at::kFloat)) / at::bincount(labels);
  const Tensor is_known = recalls.index_select(0, labels) >= kRecallOfKnownClass;
  const Tensor is_suspect = (answer != labels) & is_known & (confidence >= kNearlySure);
  int64_t count = 0;
  for (const Tensor& row : at::nonzero(is_suspect).flatten().unbind())
    count += (confidence[row] >= confidence.masked_select(answer == answer[row]).median()).item<bool>() ? 2 : 0;
  return count;
}

}  // namespace

bool can_validate(const Problem& problem, const Settings& settings) {
  return static_cast<double>(problem.data.train.size()) * settings.train.holdout_fraction >= kFewestHeldOut;
}

CandidateHead::CandidateHead(const Problem& problem, const Probed& probed)
    : problem_(&problem),
      probed_(&probed),
      model_(&probed.candidate->model()),
      settings_(&probed.candidate->settings()),
      pretrained_layers_(last_layers()) {
  if (!should_train_last_block() || !train_last_block()) fit_linear();
}

const Baseline& CandidateHead::baseline() {
  if (!baseline_) baseline_ = linear_baseline().second;
  return *baseline_;
}

void CandidateHead::finish(Outcome& outcome) {
  const TrainingData& data = problem_->data;
  FrozenBlocks& frozen = probed_->candidate->frozen();
  if (linear_) {
    outcome.held_out = probed_->out_of_fold;
    outcome.calibration = probed_->calibration(problem_->objective);
    outcome.familiarity = fit_familiarity(probed_->features, probed_->samples);
  } else {
    outcome.held_out = needs_predictions(*settings_) ? predict_out_of_fold() : HeldOut();
    if (outcome.held_out.samples.size() < baseline().held_out.samples.size()) outcome.held_out = baseline().held_out;
    const auto typical = probed_->candidate->to_tune_on(probed_->samples);
    outcome.familiarity = fit_familiarity(frozen.rough_rows(*model_, typical, Stage::features), typical);
  }
  if (data.eval.empty()) return;
  const double started = problem_->context.clock.seconds();
  outcome.eval_outputs =
      linear_ ? linear_->outputs(frozen.features(data.eval, {}, "Scoring")) : frozen.exact_outputs(data.eval);
  warn_if_overrun("scoring the evaluation images", started, settings_->train, problem_->context);
  if (linear_ && !needs_predictions(*settings_)) outcome.cross_validation = cross_validate();
}

Diagnosis CandidateHead::diagnose() const {
  const HeadChoice& choice = probed_->choice;
  const bool has_classes = settings_->data.task == TaskKind::multiclass;
  const auto score_of = [&](const HeadChoice& head) {
    return head.score && has_classes ? head.worst_score : head.score;
  };
  Diagnosis diagnosis{.score = score_of(choice), .gain_of_last_block = gain_};
  if (!choice.score || !settings_->data.guess.empty()) return diagnosis;
  if (has_classes)
    diagnosis.doubted_labels = estimate_wrong_labels(problem_->objective, probed_->out_of_fold, choice.temperature);
  if (!leaves_little_to_gain(choice, *settings_))
    diagnosis.score_with_half = score_of(linear_head_from_half(problem_->objective, probed_->features, probed_->samples,
                                                               settings_->train, choice.penalty));
  return diagnosis;
}

bool CandidateHead::should_train_last_block() const {
  const TrainingContext& context = problem_->context;
  const double limit = settings_->train.time_limit.value;
  // A resumed run goes on from a fine-tune, which there was time for.
  const bool has_time = limit == 0 || problem_->resumed_from ||
                        context.ranks.broadcast(context.clock.seconds() < (1 - kShareForHead) * limit);
  return trains_last_block(*settings_) && !leaves_little_to_gain(probed_->choice, *settings_) &&
         can_validate(*problem_, *settings_) && has_time;
}

/// Fitted without the images that it holds out. The model stays as it is.
std::pair<LinearHead, Baseline> CandidateHead::linear_baseline() const {
  std::vector<Sample> rest = problem_->data.train;
  Baseline baseline{{hold_out(rest, *settings_)}};
  const LinearHead linear = probed_->fit(problem_->objective, rest);
  baseline.held_out.outputs = linear.outputs(probed_->features_of(baseline.held_out.samples));
  const StateDict before = last_layers();
  model_->set_head(linear.weight, linear.bias);
  baseline.weights = last_layers();
  model_->restore(before);
  return {linear, std::move(baseline)};
}

StateDict CandidateHead::last_layers() const { return model_->copy_from_layer(model_->architecture().depth()); }

/// It is validated well before its end, so that a loser is dropped early and the held-out images are learned too.
bool CandidateHead::train_last_block() {
  const Objective& objective = problem_->objective;
  const TrainingContext& context = problem_->context;
  const Stopwatch watch;
  const auto [linear, before] = linear_baseline();
  baseline_ = before;
  const std::vector<Sample>& held_out = before.held_out.samples;
  if (held_out.size() < kFewestHeldOut) return false;
  HeadTraining training(*problem_, *probed_, linear, held_out);
  training.run_to(kValidateAt);
  const Tensor outputs = training.held_out_outputs();
  const Tensor losses = objective.held_out_errors(outputs, held_out, probed_->samples) -
                        objective.held_out_errors(before.held_out.outputs, held_out, probed_->samples);
  const double standard_error = losses.std().item<double>() / std::sqrt(losses.size(0));
  const bool holds_its_own = context.ranks.broadcast(losses.mean().item<double>() <= kClearLoss * standard_error);
  const Tensor targets = objective.targets_of(held_out);
  const double linear_score = objective.mean_figure(before.held_out.outputs, targets);
  const double score = objective.mean_figure(outputs, targets);
  context.log.detail("On {} held-out images: the linear head {:.1f}%, with the last block trained {:.1f}%",
                     held_out.size(), 100 * linear_score, 100 * score);
  if (!holds_its_own) {
    context.log.detail("Keeping the linear head");
    model_->restore(before.weights);
    return false;
  }
  baseline_ = {{held_out, outputs}, last_layers()};
  if (losses.mean().item<double>() < -standard_error) gain_ = score - linear_score;
  training.release_held_out();
  training.run_to(1);
  seconds_to_train_ = watch.seconds();
  warn_if_overrun("training the last block", context.clock.seconds() - seconds_to_train_, settings_->train, context);
  context.log.detail("Last block trained in {}", format_duration(seconds_to_train_));
  return true;
}

void CandidateHead::fit_linear() {
  const double started = problem_->context.clock.seconds();
  linear_ = probed_->fit(problem_->objective, problem_->data.train);
  model_->set_head(linear_->weight, linear_->bias);
  warn_if_overrun("fitting the head", started, settings_->train, problem_->context);
}

HeldOut CandidateHead::predict_out_of_fold() const {
  const TrainingContext& context = problem_->context;
  const TrainSettings& settings = settings_->train;
  const std::span<const Sample> samples = probed_->samples;
  const std::vector<int64_t> folds = assign_folds(samples, kFolds, stream_key(settings.seed, Purpose::folds, kFolds));
  const StateDict trained = last_layers();
  HeldOut result;
  const auto has_enough = [&] {
    const auto is_short = [&](const auto& entry) {
      return problem_->data.task->count_with(entry.first, result.samples) < kEnoughOfAClass;
    };
    return result.samples.size() >= kEnoughPredicted && std::ranges::none_of(settings.recall, is_short);
  };
  const auto has_time = [&] {
    const double limit = settings.time_limit.value;
    return limit == 0 || context.ranks.broadcast(context.clock.seconds() + seconds_to_train_ < limit);
  };
  for (int64_t fold = 0; fold < kFolds && !has_enough() && has_time(); ++fold) {
    std::vector<Sample> own;
    std::vector<Sample> rest;
    for (size_t i = 0; i < samples.size(); ++i) (folds[i] == fold ? own : rest).push_back(samples[i]);
    if (own.empty() || rest.empty()) continue;
    model_->restore(pretrained_layers_);
    const Tensor outputs = outputs_after_training(*problem_, *probed_, rest, own);
    result.outputs = result.samples.empty() ? outputs : at::cat({result.outputs, outputs});
    result.samples.append_range(own);
  }
  model_->restore(trained);
  return result;
}

std::optional<Scores> CandidateHead::cross_validate() const {
  const TrainingData& data = problem_->data;
  const TrainingContext& context = problem_->context;
  const TrainSettings& settings = settings_->train;
  const double started = context.ranks.broadcast(context.clock.seconds());
  const bool has_time = settings.time_limit.value == 0 || started < settings.time_limit.value;
  if (!data.splits_itself || data.eval.size() >= kEnoughToScore || !has_time) return std::nullopt;
  const std::vector<Sample> samples = surveyed_samples(data);
  const Tensor features = probed_->candidate->frozen().features(samples, {}, "Scoring");
  const auto [scored, outputs] = cross_validate_classes(problem_->objective, features, samples, settings);
  warn_if_overrun("cross-validating the head", started, settings, context);
  if (scored.empty()) return std::nullopt;
  return data.task->score(array_of(outputs), scored);
}

}  // namespace vit
