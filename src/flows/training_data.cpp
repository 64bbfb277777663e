#include "flows/training_data.h"

#include <algorithm>

#include <ranges>

#include "base/error.h"
#include "base/random.h"
#include "base/text.h"
#include "dataset/dataset.h"
#include "dataset/reading.h"
#include "dataset/split.h"
#include "store/known_files.h"
#include "store/run_folder.h"
#include "task/choice.h"

namespace vit {
namespace {

/// A few bad files never stop a run, however small the set.
constexpr int64_t kAlwaysTolerated = 3;
constexpr int64_t kNamedBeforeStopping = 10;

std::optional<Part> given_evaluation(Dataset& dataset, DataSettings settings, const Task& task, const Log& log) {
  const Classes& classes = task.classes();
  settings.task = task.kind();
  if (!settings.eval_path.empty()) {
    Dataset given(settings.eval_path, settings, classes.spellings(), log);
    auto part = given.first_labelled({Split::val, Split::test});
    return part ? std::move(part) : given.everything();
  }
  dataset.expect(classes.spellings());
  return dataset.first_labelled({Split::val, Split::test});
}

/// A score against guesses would mean nothing, so none are set aside.
DataSettings with_guessed_labels(DataSettings settings, const fs::path& run) {
  settings.path = absolute_path(run / kGuessList);
  settings.task = TaskKind::multiclass;
  settings.label_column = {"label"};
  settings.eval_fraction = 0;
  return settings;
}

/// What reading a file finds out.
struct Findings {
  uint64_t hash = 0;
  PerceptualHash perceptual_hash;
  bool plain = false;
  bool was_read = false;
};

bool all_list_the_same(std::span<const Sample> samples, const Ranks& ranks) {
  uint64_t listing = 0;
  for (const Sample& sample : samples) listing = hash_bytes(sample.source.path, listing);
  return !ranks.on_any(ranks.broadcast(listing) != listing);
}

/// Each process reads its share of the files, and tells the others. Empty if they cannot share the work.
std::vector<Findings> findings_of_all(std::span<Sample> samples, const std::function<void(Sample&)>& inspect,
                                      const TrainingContext& context) {
  const Ranks& ranks = context.ranks;
  if (ranks.count() == 1 || !all_list_the_same(samples, ranks)) return {};
  std::vector<Findings> findings(samples.size());
  const Range share = ranks.share_of(std::ssize(samples));
  StageProgress progress(context, "Reading a share of the images", share.count);
  try_each(share.count, [&](int64_t i) {
    progress.advance(1);
    Sample& sample = samples[share.first + i];
    inspect(sample);
    findings[share.first + i] = {sample.hash, sample.perceptual_hash, sample.plain, /*was_read=*/true};
  });
  ranks.gather(findings.data(), sizeof(Findings), std::ssize(findings), std::ssize(findings));
  return findings;
}

/// Returns how many it dropped.
int64_t read_images(std::vector<Sample>& samples, const Preprocessor& preprocessor, double tolerated_share,
                    ImageCache& cache, StageProgress& progress, const TrainingContext& context) {
  const Log& log = context.log;
  const size_t all = samples.size();
  KnownFiles files(context.cache, preprocessor);
  const auto inspect = [&](Sample& sample) {
    if (const Image picture = files.inspect(sample); picture.pixels) cache.admit(sample, picture, preprocessor);
  };
  const std::vector<Findings> findings = findings_of_all(samples, inspect, context);
  const auto recall_or_inspect = [&](Sample& sample) {
    const Findings found = findings.empty() ? Findings() : findings[&sample - samples.data()];
    if (!found.was_read) {
      inspect(sample);  // So each process learns why a file cannot be read.
      return;
    }
    sample.hash = found.hash;
    sample.perceptual_hash = found.perceptual_hash;
    sample.plain = found.plain;
  };
  const auto unreadable = read_samples(samples, recall_or_inspect, progress);
  const auto count = std::ssize(unreadable);
  const bool too_many =
      count > kAlwaysTolerated && static_cast<double>(count) > tolerated_share * static_cast<double>(all);
  for (const auto& [sample, cause] : unreadable | std::views::take(too_many ? kNamedBeforeStopping : count))
    log.warn("skipping {}: {}", sample.source.path, cause);
  if (samples.empty() && too_many)
    fail("none of the {} images can be read ({}). For a list, data.root says where its paths start", all,
         unreadable[0].cause);
  if (too_many)
    fail("{} of {} images cannot be read. Mend them, or raise data.max_unreadable to train on the rest", count, all);
  if (const size_t plain = std::ranges::count_if(samples, &Sample::plain); 2 * plain > all) {
    log.warn(
        "{} of {} images are of one colour all over. If they should show more, see what the report says the model "
        "sees, and the settings preprocess.range and preprocess.background",
        plain, all);
  }
  return count;
}

void warn_of_twins(TrainingData& data, const Log& log) {
  const auto train = std::ssize(data.train);
  data.train.insert(data.train.end(), data.eval.begin(), data.eval.end());
  std::vector<std::string> twins;
  for (const std::vector<int64_t>& copies : sets_of_copies(data.train)) {
    for (const int64_t i : copies) {
      if (i >= train && std::ranges::min(copies) < train) twins.push_back(data.train[i].source.path);
    }
  }
  data.train.resize(train);
  if (twins.empty()) return;
  log.warn("{} evaluation images are copies of training images, which flatters the score; `vit audit` shows them: {}",
           twins.size(), first_few(twins, 1));
}

/// `samples` are sorted by content.
void warn_of_contradictions(const std::vector<Sample>& samples, const Log& log) {
  std::vector<std::string> paths;
  for (size_t i = 1; i < samples.size(); ++i) {
    if (samples[i].hash == samples[i - 1].hash && samples[i].target != samples[i - 1].target)
      paths.push_back(samples[i].source.path);
  }
  if (!paths.empty())
    log.warn("these images are in another class too; `vit audit` shows them: {}", first_few(paths, 1));
}

}  // namespace

int64_t TrainingData::fingerprint() const {
  uint64_t sum = 0;
  for (const Sample& sample : train) sum += mix(sample.hash, hash_bytes(task->label_of(sample), sample.stratum));
  return static_cast<int64_t>(sum >> 1);
}

std::string describe_split(const TrainingData& data) {
  return fmt::format("{} images to train on, {} to evaluate on", data.train.size(), data.eval.size());
}

std::vector<uint64_t> hashes_of(std::span<const Sample> samples) {
  std::vector<uint64_t> hashes;
  hashes.reserve(samples.size());
  for (const Sample& sample : samples) hashes.push_back(sample.hash);
  return hashes;
}

TrainingData find_training_data(const DataSettings& asked, const fs::path& run, const Log& log) {
  const DataSettings settings = asked.guess.empty() ? asked : with_guessed_labels(asked, run);
  Dataset dataset(settings.path, settings, configured_classes(settings).spellings(), log);
  Part train = dataset.training_part();
  TrainingData data{task_for(train, settings)};
  data.task->require_learnable(train.samples, settings.path);
  if (asked.guess.empty()) tell_of(train, log);
  data.train = std::move(train.samples);
  data.skipped = train.left_out;
  if (auto eval = given_evaluation(dataset, settings, *data.task, log)) {
    data.task->assign_targets(*eval, settings.list_numbers);
    log.info("Reporting on {}", eval->origin);
    data.eval = std::move(eval->samples);
    data.skipped += eval->left_out;
  }
  data.splits_itself = data.eval.empty() && settings.eval_fraction > 0;
  return data;
}

void read_training_data(TrainingData& data, const Settings& settings, ImageCache& cache,
                        const TrainingContext& context) {
  const Log& log = context.log;
  const Preprocessor plain(settings.model, settings.preprocess);
  const Preprocessor for_training = settings.adapt.enabled ? plain : plain.for_augmentation(settings.augment);
  const double tolerated = settings.data.max_unreadable;
  StageProgress progress(context, "Reading images", std::ssize(data.train) + std::ssize(data.eval));
  data.skipped += read_images(data.eval, plain, tolerated, cache, progress, context);
  data.skipped += read_images(data.train, for_training, tolerated, cache, progress, context);
  data.task->require_learnable(data.train, settings.data.path);

  warn_of_contradictions(data.train, log);
  data.task->warn_of_gaps(data.train, data.splits_itself, log);
  if (!data.eval.empty()) warn_of_twins(data, log);
}

void split_automatically(TrainingData& data, const DataSettings& settings) {
  data.eval =
      split_off(data.train, settings.eval_fraction, stream_key(settings.split_seed, Purpose::split),
                settings.keep_together == KeepTogether::bursts ? Coverage::within_share : Coverage::every_stratum);
}

std::vector<Sample> hold_out(std::vector<Sample>& samples, const Settings& settings) {
  return split_off(samples, settings.train.holdout_fraction, stream_key(settings.data.split_seed, Purpose::holdout));
}

}  // namespace vit
