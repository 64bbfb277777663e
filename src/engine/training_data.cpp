#include "engine/training_data.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/random.h"
#include "base/text.h"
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
  if (dataset.has(Split::val)) return dataset.part(Split::val);
  if (!dataset.has(Split::test)) return std::nullopt;
  try {
    return dataset.part(Split::test);
  } catch (const Error& error) {  // Competitions ship test/ without labels.
    log::warn("not reporting on the test images: {}", error.what());
    return std::nullopt;
  }
}

/// Returns how many it dropped.
int64_t read_images(std::vector<Sample>& samples, const Preprocessor& preprocessor, double tolerated_share,
                    ImageCache& cache, StageProgress& progress) {
  std::map<int64_t, std::string> errors;
  std::mutex mutex;
  parallel_for(std::ssize(samples), [&](int64_t i) {
    try {
      cache.admit(samples[i], preprocessor);
    } catch (const Error& error) {
      const std::scoped_lock lock(mutex);
      errors[i] = error.what();
    }
    progress.advance(1);
  });
  const auto unreadable = std::ssize(errors);
  const bool too_many = unreadable > kAlwaysTolerated &&
                        static_cast<double>(unreadable) > tolerated_share * static_cast<double>(samples.size());
  int64_t named = 0;
  for (const auto& [index, cause] : errors) {
    if (!too_many || named++ < kNamedBeforeStopping) log::warn("skipping {}: {}", samples[index].source.path, cause);
    samples[index].class_index = -1;
  }
  if (too_many) {
    fail("{} of {} images cannot be read. Mend them, or raise data.max_unreadable to train on the rest", unreadable,
         samples.size());
  }
  std::erase_if(samples, [](const Sample& sample) { return sample.class_index < 0; });
  std::ranges::sort(samples, {},
                    [](const Sample& sample) { return std::tie(sample.hash, sample.class_index, sample.source.path); });
  return unreadable;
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
  if (present.size() == 1) fail("{}: found only one class, `{}`; a classifier needs at least two", path, present[0]);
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

  if (const auto absent = classes_of_size(data, [](int64_t size) { return size == 0; }); !absent.empty()) {
    log::warn("no training images for: {}", first_few(absent));
  }
  if (given) {
    const auto hashes = data.train_hashes();
    const auto twins = std::ranges::count_if(
        data.eval, [&](const Sample& sample) { return std::ranges::binary_search(hashes, sample.hash); });
    if (twins > 0) log::warn("{} evaluation images are also training images, which flatters the score", twins);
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
