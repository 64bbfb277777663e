#include "flows/saved_data.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "base/random.h"

namespace vit {
namespace {

constexpr auto kFingerprint = "data";
constexpr auto kUnused = "unused_images";
constexpr auto kSetAside = "evaluation_images";

/// `now` are sorted, and `expected_others` of them may be images that the run did not train on.
void require_same(const Checkpoint& saved, const std::vector<uint64_t>& now, int64_t expected_others,
                  int64_t fingerprint, const fs::path& run) {
  std::vector<uint64_t> common;
  std::ranges::set_intersection(now, saved.training_images, std::back_inserter(common));
  const int64_t added = std::max<int64_t>(0, std::ssize(now) - std::ssize(common) - expected_others);
  const int64_t gone = std::ssize(saved.training_images) - std::ssize(common);
  const Json& values = saved.resume.values;
  if (added + gone == 0 && (!values.contains(kFingerprint) || values[kFingerprint] == fingerprint)) return;
  fail<UsageError>("cannot resume {} with other data: {}", run.string(),
                   added + gone == 0 ? "the images are the same, but their classes changed"
                                     : fmt::format("{} training images are new and {} are gone", added, gone));
}

void keep_those_trained_on(const Checkpoint& saved, TrainingData& data) {
  std::erase_if(data.train,
                [&](const Sample& sample) { return !std::ranges::binary_search(saved.training_images, sample.hash); });
}

int64_t count_in(const Json& values, const char* key) { return values.contains(key) ? values[key].get<int64_t>() : 0; }

}  // namespace

void remember_data(const TrainingData& data, Checkpoint& checkpoint) {
  checkpoint.training_images = hashes_of(data.train);
  checkpoint.ancestors_images = data.ancestors_images;
  checkpoint.resume.values[kFingerprint] = data.fingerprint();
  checkpoint.resume.values[kUnused] = data.unused;
  // Another processor would see slightly other bursts, and so split otherwise.
  if (data.splits_itself) checkpoint.resume.tensors[kSetAside] = array_of_hashes(hashes_of(data.eval));
}

void restore_data(const Checkpoint& saved, const DataSettings& settings, TrainingData& data, const fs::path& run) {
  if (data.splits_itself && saved.resume.tensors.contains(kSetAside)) {
    const std::vector<uint64_t> set_aside = hashes_in(saved.resume.tensors, kSetAside);
    const auto is_set_aside = [&](const Sample& sample) { return std::ranges::binary_search(set_aside, sample.hash); };
    std::ranges::copy_if(data.train, std::back_inserter(data.eval), is_set_aside);
    std::erase_if(data.train, is_set_aside);
  } else if (data.splits_itself) {  // A checkpoint with no such list split by copies alone.
    for (Sample& sample : data.train) sample.burst = 0;
    split_automatically(data, {.eval_fraction = settings.eval_fraction,
                               .split_seed = settings.split_seed,
                               .keep_together = KeepTogether::copies});
  }
  const std::vector<uint64_t> now = hashes_of(data.train);
  data.unused = count_in(saved.resume.values, kUnused);
  keep_those_trained_on(saved, data);
  require_same(saved, now, data.unused, data.fingerprint(), run);
}

void require_data_of(const Checkpoint& final_model, const DataSettings& settings, const fs::path& run) {
  if (settings.path == final_model.config.settings.data.path && !fs::exists(settings.path)) return;
  TrainingData data = find_training_data(settings, run, {});
  parallel_for(std::ssize(data.train), [&](int64_t i) {
    try {
      data.train[i].hash = hash_bytes(data.train[i].source.read());
    } catch (const Error&) {
      data.train[i].hash = 0;  // The run skipped it too, or it counts as gone.
    }
  });
  std::ranges::sort(data.train, {}, &Sample::hash);
  const std::vector<uint64_t> now = hashes_of(data.train);
  const int64_t others = count_in(final_model.summary, "skipped") + count_in(final_model.resume.values, kUnused) +
                         (data.splits_itself ? count_in(final_model.summary, "eval_images") : 0);
  keep_those_trained_on(final_model, data);
  require_same(final_model, now, others, data.fingerprint(), run);
  if (data.task->classes().names != final_model.classes.names)
    fail<UsageError>("cannot resume {} with other data: the images are the same, but their classes changed",
                     run.string());
}

}  // namespace vit
