#include "flows/adapt.h"

#include "base/text.h"
#include "dataset/split.h"
#include "flows/candidate_head.h"
#include "flows/conclusion.h"
#include "flows/ladder.h"
#include "flows/latency.h"
#include "flows/preparation.h"
#include "flows/survey.h"

namespace vit {
namespace {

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

bool should_fine_tune(const Problem& problem, const Plan& plan, const HeadChoice& choice) {
  const Settings& settings = plan.settings;
  const Log& log = problem.context.log;
  if (plan.fine_tune == FineTune::always) return true;
  if (settings.train.epochs != kAuto || settings.adapt.blocks == 0) return false;  // It was asked to have none.
  if (leaves_little_to_gain(choice, settings)) {
    log.detail("That leaves little to gain from a fine-tune; --epochs N tries one all the same");
    return false;
  }
  if (!can_validate(problem, settings)) {
    log.detail("Too few images to validate a fine-tune on; --epochs N tries one anyway");
    return false;
  }
  if (plan.fine_tune == FineTune::never && settings.train.time_limit.value > 0)
    log.info("The time limit leaves no room for a fine-tune");
  return plan.fine_tune != FineTune::never;
}

void tell_of(const Problem& problem, const Probed& probed) {
  const Log& log = problem.context.log;
  const HeadChoice& choice = probed.choice;
  log.detail("Using {} blocks at {} px (penalty {})", probed.candidate->settings().model.depth,
             probed.candidate->size(), choice.penalty);
  const Settings& settings = probed.candidate->settings();
  if (const double limit = settings.adapt.max_latency.value; limit > 0) {
    const double seconds = LatencyMeter(problem).seconds_of(settings);
    log.info("It predicts in {:.3g} ms here", 1000 * seconds);
    if (seconds > limit) log.warn("that is over the limit, which it kept when it was chosen; the machine may be busy");
  }
  if (!choice.score || !settings.data.guess.empty()) return;
  log.detail("Cross-validated {} of a linear head on the training images, with look-alikes held out together: {:.1f}%",
             words_for(problem.objective.figure_name()), 100 * *choice.score);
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
  if (probed.choice.score && input.settings.data.guess.empty()) {
    if (problem.data.task->kind() == TaskKind::multiclass) outcome.cross_validated_score = probed.choice.score;
    outcome.observations.note(0, "holdout_", {{problem.objective.figure_name(), *probed.choice.score}});
  }
  CandidateHead head(problem, probed);
  outcome.diagnosis = head.diagnose();

  const Plan plan = plan_training(chosen.settings(), situation_of(problem, chosen.model(), chosen.images()));
  write_config(plan.settings);
  const Run run{plan, problem.data, problem.objective, problem.context, problem.resumed_from, writer};
  bool fine_tuned = false;
  if (should_fine_tune(problem, plan, probed.choice)) {
    chosen.frozen().forget_tokens();  // The fine-tune needs the room.
    fine_tuned = fine_tune(run, head.baseline(), chosen.model(), outcome);
    if (!fine_tuned) chosen.recall_tokens(probed.samples);
  }
  if (!fine_tuned) head.finish(outcome);
  return conclude(run, chosen.model(), chosen.images(), std::move(outcome));
}

}  // namespace vit
