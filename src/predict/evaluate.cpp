#include "predict/evaluate.h"

#include "base/error.h"
#include "dataset/dataset.h"
#include "report/headline.h"
#include "report/page.h"
#include "report/score_page.h"
#include "store/run_folder.h"

namespace vit {
namespace {

constexpr int64_t kImagesPerThread = 128;

Split parse_split(const std::string& name) {
  if (name == "train") return Split::train;
  if (name == "val") return Split::val;
  if (name != "test") fail<UsageError>("unknown split `{}`; use train, val or test", name);
  return Split::test;
}

Part read_part(const std::string& path, const std::string& split, const DataSettings& settings, const Classes& classes,
               const Log& log) {
  Dataset dataset(path, settings, classes.spellings(), log);
  if (split.empty()) {
    auto part = dataset.first_labelled({Split::test, Split::val});
    return part ? std::move(*part) : dataset.everything();
  }
  if (!dataset.has(parse_split(split))) fail<UsageError>("{} has no {} split", path, split);
  return dataset.part(parse_split(split));
}

/// Data laid out like the training data needs the choices made for that; other data may not have those columns.
Part given_part(const Predictor& predictor, const std::string& path, const std::string& split, DataSettings asked,
                const Log& log) {
  const DataSettings& trained = predictor.checkpoint().config.settings.data;
  asked.task = predictor.task().kind();
  DataSettings inherited = asked;
  if (asked.label_column.empty()) inherited.label_column = trained.label_column;
  if (asked.group.empty()) inherited.group = trained.group;
  if (asked.exclude.empty()) inherited.exclude = trained.exclude;
  if (absolute_path(path) == trained.path || absolute_path(path) == trained.eval_path) {
    if (asked.label_level == LabelLevel::automatic) inherited.label_level = trained.label_level;
    if (asked.encoding.empty()) inherited.encoding = trained.encoding;
    if (asked.root.empty()) inherited.root = trained.root;
  }
  Part part;
  try {
    part = read_part(path, split, inherited, predictor.task().classes(), log);
  } catch (const UsageError&) {
    part = read_part(path, split, asked, predictor.task().classes(), log);
  }
  predictor.task().assign_targets(part, asked.list_numbers);
  return part;
}

Part own_part(const Predictor& predictor, const std::string& split, const DataSettings& asked, const Log& log) {
  const DataSettings& trained = predictor.checkpoint().config.settings.data;
  const fs::path folder = predictor.path().parent_path();
  if (!is_started_run(folder)) {
    fail<UsageError>("{} is not in its run folder, so its evaluation split is unknown; give DATA",
                     predictor.path().string());
  }
  if (!split.empty() && parse_split(split) == Split::test)
    return given_part(predictor, trained.path, split, asked, log);
  const fs::path list = folder / (split == "train" ? kTrainList : kEvalList);
  if (fs::exists(list) && fs::is_empty(list))
    fail("{}: the run set no images aside{}; give DATA", list.string(),
         trained.guess.empty() ? "" : ", since its labels are guesses");
  Part part = read_written_list(list, trained.encoding);
  // A run's lists have the classes' names, never the data's own labels.
  Classes by_name = predictor.task().classes();
  by_name.labels.clear();
  by_name.list_numbers = ListNumbers::automatic;
  make_task(predictor.task().kind(), by_name)->assign_targets(part, ListNumbers::labels);
  return part;
}

Scores score(const Predictor& predictor, Part& part, const char* hint_for_lists, const Context& context) {
  const auto count = std::ssize(part.samples);
  context.log.info("Scoring the {} images of {}", count, part.origin);
  const Checkpoint& checkpoint = predictor.checkpoint();
  const auto scorer = predictor.task().scorer(predictor.calibration());
  int64_t unfamiliar = 0;
  std::vector<std::string> unreadable;
  const int64_t chunk = kImagesPerThread * thread_count();
  for (int64_t first = 0; first < count; first += chunk) {
    const auto samples = std::span(part.samples).subspan(first, std::min(chunk, count - first));
    const auto [rows, errors] = predictor.rows(predictor.reading(samples));
    for (int64_t i = 0; i < std::ssize(samples); ++i) {
      if (errors[i].empty()) {
        const bool seen = std::ranges::binary_search(checkpoint.training_images, samples[i].hash) ||
                          std::ranges::binary_search(checkpoint.ancestors_images, samples[i].hash);
        scorer->add(predictor.outputs_in(rows.row(i)), samples[i], seen);
        unfamiliar += predictor.answer(rows.row(i), 1).is_unfamiliar() ? 1 : 0;
      } else {
        unreadable.push_back(fmt::format("{}: {}", samples[i].source.path, errors[i]));
      }
    }
    context.report({"Evaluating", first + std::ssize(samples), count});
  }
  if (std::ssize(unreadable) == count) {
    fail("{}: none of its images can be read, such as {}{}", part.origin, unreadable[0],
         part.from_list ? hint_for_lists : "");
  }
  for (const std::string& cause : unreadable) context.log.warn("skipping {}", cause);
  Scores scores = scorer->result();
  scores.evaluation.skipped = std::ssize(unreadable) + part.left_out;
  if (predictor.familiarity()) scores.evaluation.unfamiliar = unfamiliar;
  return scores;
}

}  // namespace

Evaluation evaluate(const Predictor& predictor, const EvaluateOptions& options, const DataSettings& asked,
                    const Context& context) {
  std::vector<std::string> data = predictor.training_data();
  data.push_back(options.data);
  if (!options.report.empty()) check_page_name(options.report, data);
  predictor.require_head();
  const bool own = options.data.empty();
  Part part = own ? own_part(predictor, options.split, asked, context.log)
                  : given_part(predictor, options.data, options.split, asked, context.log);
  const char* hint =
      own ? ". If the data has moved, give DATA" : ". A list's paths start from its folder or the working folder";
  Scores scores = score(predictor, part, hint, context);
  if (!options.report.empty()) {
    const ScorePage page{.title = short_path(predictor.path()),
                         .summary = fmt::format("Scored on {}; {} skipped.", part.origin, scores.evaluation.skipped),
                         .command = options.command,
                         .settings = predictor.checkpoint().config.settings};
    std::vector<std::string> headline =
        headline_lines(scores.evaluation, fmt::format("on {} images", scores.evaluation.images));
    if (const auto weakest = weakest_line(scores.evaluation)) headline.push_back(*weakest);
    write_file(options.report, page.html({.scores = scores, .headline = headline}));
  }
  return std::move(scores.evaluation);
}

}  // namespace vit
