#include "engine/evaluate.h"

#include "base/error.h"
#include "base/log.h"
#include "base/parallel.h"
#include "checkpoint/run_folder.h"

namespace vit {
namespace {

constexpr int64_t kImagesPerThread = 128;

Split parse_split(const std::string& name) {
  if (name == "train") return Split::train;
  if (name == "val") return Split::val;
  if (name != "test") fail<UsageError>("unknown split `{}`; use train, val or test", name);
  return Split::test;
}

Part read_part(const std::string& path, const std::string& split, const DataSettings& settings,
               const Classes& classes) {
  Dataset dataset(path, settings, classes.spellings());
  if (!split.empty()) {
    if (!dataset.has(parse_split(split))) fail<UsageError>("{} has no {} split", path, split);
    return dataset.part(parse_split(split));
  }
  if (dataset.has(Split::test)) return dataset.part(Split::test);
  return dataset.has(Split::val) ? dataset.part(Split::val) : dataset.everything();
}

/// Data laid out like the training data needs the choices made for that; other data may not have those columns.
Part given_part(const Predictor& predictor, const std::string& path, const std::string& split) {
  const DataSettings& asked = predictor.asked.settings.data;
  const DataSettings& trained = predictor.checkpoint.config.settings.data;
  DataSettings inherited = asked;
  if (asked.label_column.empty()) inherited.label_column = trained.label_column;
  if (asked.group.empty()) inherited.group = trained.group;
  Part part;
  try {
    part = read_part(path, split, inherited, predictor.checkpoint.classes);
  } catch (const UsageError&) {
    part = read_part(path, split, asked, predictor.checkpoint.classes);
  }
  assign_classes(part, predictor.checkpoint.classes, asked.list_numbers);
  return part;
}

Part own_part(const Predictor& predictor, const std::string& split) {
  const DataSettings& trained = predictor.checkpoint.config.settings.data;
  const fs::path folder = predictor.file.parent_path();
  if (!is_started_run(folder)) {
    fail<UsageError>("{} is not in its run folder, so its evaluation split is unknown; give DATA",
                     predictor.file.string());
  }
  if (!split.empty() && parse_split(split) == Split::test) return given_part(predictor, trained.path, split);
  const fs::path list = folder / (split == "train" ? kTrainList : kEvalList);
  if (fs::exists(list) && fs::is_empty(list)) fail("{}: the run set no images aside; give DATA", list.string());
  Part part = Dataset(list, {}, {}).everything();
  assign_classes(part, {predictor.checkpoint.classes.names}, ListNumbers::labels);
  return part;
}

}  // namespace

Scored evaluate(const Predictor& predictor, const std::string& data, const std::string& split,
                const ProgressCallback& on_progress) {
  predictor.require_head();
  Part part = data.empty() ? own_part(predictor, split) : given_part(predictor, data, split);
  const auto count = std::ssize(part.samples);
  log::info("Scoring the {} images of {}", count, part.origin);

  Scorer scorer(predictor.checkpoint.classes.names);
  std::vector<std::string> unreadable;
  const int64_t chunk = kImagesPerThread * thread_count();
  for (int64_t first = 0; first < count; first += chunk) {
    const auto samples = std::span(part.samples).subspan(first, std::min(chunk, count - first));
    const auto [logits, errors] = predictor.logits(predictor.reading(samples));
    for (int64_t i = 0; i < std::ssize(samples); ++i) {
      if (errors[i].empty()) {
        scorer.add(row_of(logits, i), samples[i],
                   std::ranges::binary_search(predictor.checkpoint.training_images, samples[i].hash));
      } else {
        unreadable.push_back(fmt::format("{}: {}", samples[i].source.path, errors[i]));
      }
    }
    if (on_progress) on_progress({"Evaluating", first + std::ssize(samples), count});
  }
  if (std::ssize(unreadable) == count) {
    const char* hint = data.empty() ? ". If the data has moved, give DATA"
                                    : ". A list's paths start from its folder or the working folder";
    fail("{}: none of its images can be read, such as {}{}", part.origin, unreadable[0], part.from_list ? hint : "");
  }
  for (const std::string& cause : unreadable) log::warn("skipping {}", cause);
  Scored result{part.origin, scorer.result()};
  result.scores.evaluation.skipped = std::ssize(unreadable);
  return result;
}

}  // namespace vit
