#include "engine/training_data.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "data/reading.h"
#include "data/split.h"

namespace vit {
namespace {

/// A few bad files never stop a run, however small the set.
constexpr int64_t kAlwaysTolerated = 3;
constexpr int64_t kNamedBeforeStopping = 10;

std::optional<Part> given_evaluation(Dataset& dataset, const DataSettings& settings, const Classes& classes) {
  if (!settings.eval_path.empty()) {
    Dataset other(settings.eval_path, settings, classes.spellings());
    if (other.has(Split::val)) return other.part(Split::val);
    return other.has(Split::test) ? other.part(Split::test) : other.everything();
  }
  dataset.expect(classes.spellings());
  return dataset.labelled_part(dataset.has(Split::val) ? Split::val : Split::test);
}

/// Returns how many it dropped.
int64_t read_images(std::vector<Sample>& samples, const Preprocessor& preprocessor, double tolerated_share,
                    ImageCache& cache, StageProgress& progress) {
  const size_t all = samples.size();
  const auto unreadable =
      read_samples(samples, preprocessor.wanted_side(), [&](const Sample& sample, const Image* picture) {
        if (picture != nullptr) cache.admit(sample, *picture, preprocessor);
        progress.advance(1);
      });
  const auto count = std::ssize(unreadable);
  const bool too_many =
      count > kAlwaysTolerated && static_cast<double>(count) > tolerated_share * static_cast<double>(all);
  for (const auto& [sample, cause] : unreadable | std::views::take(too_many ? kNamedBeforeStopping : count))
    log::warn("skipping {}: {}", sample.source.path, cause);
  if (samples.empty() && too_many)
    fail("none of the {} images can be read. A list's paths start from its folder or the working folder", all);
  if (too_many)
    fail("{} of {} images cannot be read. Mend them, or raise data.max_unreadable to train on the rest", count, all);
  return count;
}

void warn_of_twins(TrainingData& data) {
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
  log::warn("{} evaluation images are copies of training images, which flatters the score; `vit audit` shows them: {}",
            twins.size(), first_few(twins, 1));
}

/// `samples` are sorted by content.
void warn_of_contradictions(const std::vector<Sample>& samples) {
  std::vector<std::string> paths;
  for (size_t i = 1; i < samples.size(); ++i) {
    if (samples[i].hash == samples[i - 1].hash && samples[i].class_index != samples[i - 1].class_index)
      paths.push_back(samples[i].source.path);
  }
  if (!paths.empty())
    log::warn("these images are in another class too; `vit audit` shows them: {}", first_few(paths, 1));
}

std::vector<int64_t> class_sizes(const TrainingData& data) {
  std::vector<int64_t> sizes(data.classes.names.size());
  for (const Sample& sample : data.train) ++sizes[sample.class_index];
  return sizes;
}

std::vector<std::string> classes_of_size(const TrainingData& data, const std::function<bool(int64_t)>& matches) {
  std::vector<std::string> names;
  const auto sizes = class_sizes(data);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (matches(sizes[i])) names.push_back(data.classes.names[i]);
  }
  return names;
}

void require_two_classes(const TrainingData& data, const std::string& path) {
  const auto present = classes_of_size(data, [](int64_t size) { return size > 0; });
  if (present.empty()) fail("{}: none of its images can be read", path);
  if (present.size() == 1)
    fail(
        "{}: found only one class, `{}`; a classifier needs at least two. If this is one class's folder, give the "
        "folder above it",
        path, present[0]);
}

}  // namespace

int64_t TrainingData::fingerprint() const {
  uint64_t sum = 0;
  for (const Sample& sample : train)
    sum += mix(sample.hash, hash_bytes(classes.names[sample.class_index], sample.class_index));
  return static_cast<int64_t>(sum >> 1);
}

std::vector<uint64_t> TrainingData::train_hashes() const {
  std::vector<uint64_t> hashes;
  hashes.reserve(train.size());
  for (const Sample& sample : train) hashes.push_back(sample.hash);
  return hashes;
}

TrainingData find_training_data(const DataSettings& settings) {
  Dataset dataset(settings.path, settings, configured_classes(settings).spellings());
  Part train = dataset.has(Split::train) ? dataset.part(Split::train) : dataset.everything();
  TrainingData data{learn_classes(train, settings), std::move(train.samples)};
  require_two_classes(data, settings.path);
  if (!dataset.has(Split::train) && settings.eval_path.empty()) return data;
  if (auto eval = given_evaluation(dataset, settings, data.classes)) {
    assign_classes(*eval, data.classes, settings.list_numbers);
    log::info("Reporting on {}", eval->origin);
    data.eval = std::move(eval->samples);
  }
  return data;
}

void read_training_data(TrainingData& data, const Settings& settings, ImageCache& cache, const Events& events) {
  const bool given = !data.eval.empty();
  const Preprocessor plain(settings.model, settings.preprocess);
  const double tolerated = settings.data.max_unreadable;
  StageProgress progress(events, "Reading images", std::ssize(data.train) + std::ssize(data.eval));
  data.skipped = read_images(data.eval, plain, tolerated, cache, progress);
  data.skipped += read_images(data.train, settings.adapt.enabled ? plain : plain.for_augmentation(settings.augment),
                              tolerated, cache, progress);
  require_two_classes(data, settings.data.path);

  warn_of_contradictions(data.train);
  if (const auto absent = classes_of_size(data, [](int64_t size) { return size == 0; }); !absent.empty()) {
    log::warn("no training images for: {}", first_few(absent));
  }
  if (given) {
    warn_of_twins(data);
    return;
  }
  if (const auto single = classes_of_size(data, [](int64_t size) { return size == 1; }); !single.empty()) {
    log::warn("these classes have one image, which stays in training and is not evaluated: {}", first_few(single));
  }
  data.eval = split_off(data.train, settings.data.eval_fraction, stream_key(settings.data.split_seed, Purpose::split));
  if (data.eval.empty() && settings.data.eval_fraction > 0)
    log::warn("too few images to set any aside, so there will be no accuracy");
}

}  // namespace vit
