#include "flows/conclusion.h"

#include "base/error.h"
#include "dataset/reading.h"
#include "flows/latency.h"
#include "report/headline.h"
#include "task/thresholds.h"

namespace vit {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrainResult, train_images, eval_images, skipped, steps)

namespace {

void calibrate(const Run& run, Outcome& outcome, TrainResult& result) {
  const Task& task = *run.data.task;
  const auto& [samples, outputs] = outcome.held_out;
  const Array rows = samples.empty() ? Array() : array_of(outputs);
  if (samples.size() >= kFewestHeldOut)
    outcome.calibration = run.objective.calibrate(outputs, run.objective.targets_of(samples));
  task.finish_calibration(rows, samples, outcome.calibration);
  result.thresholds =
      set_thresholds(task, run.plan.settings.train.recall, rows, samples, outcome.calibration, run.context.log);
}

void score(const Run& run, const Model& model, const ImageLoader& images, Outcome& outcome, TrainResult& result) {
  const TrainingData& data = run.data;
  if (!data.eval.empty()) {
    const double started = run.context.clock.seconds();
    const Tensor outputs = outcome.eval_outputs.defined() ? outcome.eval_outputs : images.outputs(model, data.eval);
    const Scores& scores =
        outcome.observations.scores.emplace(data.task->score(array_of(outputs), data.eval, outcome.calibration));
    outcome.observations.note(outcome.steps, "eval_", scores.figures);
    result.evaluation = scores.evaluation;
    warn_if_overrun("scoring the evaluation images", started, run.plan.settings.train, run.context);
  }
  if (outcome.cross_validation) {
    result.cross_validation = outcome.cross_validation->evaluation;
    outcome.observations.scores = outcome.cross_validation;
  }
  result.cross_validated_accuracy =
      result.cross_validation ? result.cross_validation->accuracy : outcome.cross_validated_score;
  if (const Evaluation* headline = headline_of(result)) {
    if (data.task->kind() == TaskKind::multiclass) result.accuracy = headline->accuracy;
    result.classes_scored =
        std::ranges::count_if(headline->per_class, [](const ClassScore& each) { return each.images > 0; });
  } else if (data.splits_itself) {
    run.context.log.warn("too few images to set any aside, so there is no accuracy");
  }
}

/// The evaluation images seldom have enough of a rare class to choose its threshold by.
void show_trades_of_held_out(const Run& run, const TrainResult& result, Outcome& outcome) {
  const auto& [samples, outputs] = outcome.held_out;
  std::optional<Scores>& shown = outcome.observations.scores;
  if (!shown || std::ssize(samples) <= shown->evaluation.images) return;
  std::vector<Trade> trades =
      run.data.task->score(array_of(outputs), samples, outcome.calibration).evaluation.rare_classes;
  for (const Trade& in_use : result.thresholds) {
    const auto comes_after = [&](const Trade& other) {
      return other.label == in_use.label && other.threshold < in_use.threshold;
    };
    if (const auto place = std::ranges::find_if(trades, comes_after); place != trades.end())
      trades.insert(place, in_use);
  }
  if (!trades.empty()) shown->evaluation.rare_classes = std::move(trades);
}

double seconds_to_predict(const Model& model, const Image& picture, const TrainingContext& context) {
  const Encoder encoder = model.encoders(context.pass()).outputs;
  return median_seconds(3, [&] { extract(encoder, {1, [&](int64_t) { return picture; }}); });
}

/// To calibrate int8 on. The samples are in the order of their hashes, so the first are as good as any.
std::vector<Image> typical_pictures(const Model& model, const ImageLoader& images, std::span<const Sample> samples) {
  constexpr int64_t kEnoughTokens = 1000;
  constexpr int64_t kMostPictures = 8;
  const int64_t wanted = ceil_div(kEnoughTokens, model.architecture().layout().tokens());
  std::vector<Image> pictures(std::min({wanted, kMostPictures, std::ssize(samples)}));
  try_each(std::ssize(pictures), [&](int64_t i) { pictures[i] = images.plain_image(samples[i]); });
  std::erase_if(pictures, [](const Image& picture) { return !picture.pixels; });
  return pictures;
}

Json summary_of(const TrainResult& result) {
  Json summary = nlohmann::json(result);
  if (result.accuracy) summary["accuracy"] = *result.accuracy;
  if (const Evaluation* scores = headline_of(result)) {
    if (leads_with_balanced_accuracy(*scores)) summary["balanced_accuracy"] = scores->balanced_accuracy;
    if (scores->tags) summary["mean_average_precision"] = scores->tags->mean_average_precision;
    if (scores->numbers) summary["mae"] = scores->numbers->mae;
  }
  if (result.classes_scored > 0) summary["classes_scored"] = result.classes_scored;
  if (result.cross_validated_accuracy) summary["cross_validated_accuracy"] = *result.cross_validated_accuracy;
  return summary;
}

void describe_model(const Classes& classes, TaskKind task, const fs::path& run, TrainResult& result) {
  result.checkpoint = run / kFinalFile;
  result.report = run / kReportFile;
  result.classes = classes.names;
  result.task = name_of(task);
}

}  // namespace

TrainResult conclude(const Run& run, const Model& model, const ImageLoader& images, Outcome outcome) {
  const TrainingData& data = run.data;
  TrainResult result{.train_images = std::ssize(data.train),
                     .eval_images = std::ssize(data.eval),
                     .skipped = data.skipped,
                     .steps = outcome.steps,
                     .labels_are_guesses = !run.plan.settings.data.guess.empty()};
  describe_model(data.task->classes(), data.task->kind(), run.writer.path(), result);
  calibrate(run, outcome, result);
  const std::vector<Image> typical = typical_pictures(model, images, data.train);
  try {
    score(run, model, images, outcome, result);
    if (!typical.empty()) result.predict_seconds = seconds_to_predict(model, typical[0], run.context);
    show_trades_of_held_out(run, result, outcome);
    Observations& seen = outcome.observations;
    seen.headline = headline_lines(result);
    seen.advice = result.advice = advise(run.plan.settings, outcome.diagnosis, result);
    if (seen.views.empty())
      seen.views = training_views(data, [&](auto examples) { return images.plain_preview(examples); });
    run.writer.update_report(seen, RunState::finished);
    run.writer.save_times(run.context.clock.seconds(), result.predict_seconds);
  } catch (const std::exception& error) {
    if (!run.context.ranks.is_first()) throw;
    run.writer.save_final(model, outcome.calibration, outcome.familiarity, typical, summary_of(result));
    fail("{}. The model itself is finished, and saved as {}", error.what(), result.checkpoint);
  }
  run.writer.save_final(model, outcome.calibration, outcome.familiarity, typical, summary_of(result));
  run.context.log.info("Finished in {}", format_duration(run.context.clock.seconds()));

  if (const auto [count, seconds, seconds_on_data] = outcome.throughput; count > 0) {
    result.images_per_second = static_cast<double>(count) / seconds;
    result.data_share = seconds_on_data / seconds;
  }
  result.report_seconds = run.writer.report_seconds();
  return result;
}

TrainResult result_of_finished_run(const Checkpoint& final_model, const fs::path& run) {
  const Json& summary = final_model.summary;
  auto result = nlohmann::json(summary).get<TrainResult>();
  describe_model(final_model.classes, final_model.task(), run, result);
  if (summary.contains("accuracy")) result.accuracy = summary["accuracy"].get<double>();
  if (summary.contains("cross_validated_accuracy"))
    result.cross_validated_accuracy = summary["cross_validated_accuracy"].get<double>();
  result.labels_are_guesses = !final_model.config.settings.data.guess.empty();
  result.classes_scored = summary.value("classes_scored", int64_t{0});
  return result;
}

}  // namespace vit
