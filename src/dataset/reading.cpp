#include "dataset/reading.h"

#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "base/parallel.h"

namespace vit {
namespace {

/// More files than this that look alike are a fixed camera's, or one form's, and differ in details that matter.
constexpr size_t kMostCopies = 20;

}  // namespace

std::vector<Unreadable> read_samples(std::vector<Sample>& samples, const std::function<void(Sample&)>& inspect,
                                     StageProgress& progress) {
  std::map<int64_t, std::string> causes;
  std::mutex mutex;
  parallel_for(std::ssize(samples), [&](int64_t i) {
    try {
      inspect(samples[i]);
    } catch (const Error& error) {
      const std::scoped_lock lock(mutex);
      causes[i] = error.what();
    }
    progress.advance(1);
  });
  std::vector<Unreadable> unreadable;
  int64_t kept = 0;
  for (int64_t i = 0; i < std::ssize(samples); ++i) {
    if (const auto failed = causes.find(i); failed != causes.end()) {
      unreadable.push_back({std::move(samples[i]), failed->second});
    } else {
      std::swap(samples[kept++], samples[i]);
    }
  }
  samples.resize(kept);
  std::ranges::sort(samples, {},
                    [](const Sample& sample) { return std::tie(sample.hash, sample.target, sample.source.path); });
  return unreadable;
}

void try_each(int64_t count, const std::function<void(int64_t)>& use) {
  parallel_for(count, [&](int64_t i) {
    try {
      use(i);
    } catch (const Error&) {
      return;
    }
  });
}

std::vector<std::vector<int64_t>> sets_of_copies(std::span<const Sample> samples) {
  std::vector<std::pair<uint64_t, int64_t>> by_hash;
  for (int64_t i = 0; i < std::ssize(samples); ++i) by_hash.emplace_back(samples[i].hash, i);
  std::ranges::sort(by_hash);
  std::vector<PerceptualHash> files;  // One for each hash.
  std::vector<int64_t> file_of;       // For each entry of by_hash.
  for (size_t place = 0; place < by_hash.size(); ++place) {
    if (place == 0 || by_hash[place].first != by_hash[place - 1].first)
      files.push_back(samples[by_hash[place].second].perceptual_hash);
    file_of.push_back(std::ssize(files) - 1);
  }

  const std::vector<int64_t> first = first_copies(files);
  std::vector<size_t> look_alikes(files.size());
  for (const int64_t file : first) ++look_alikes[file];
  std::vector<std::vector<int64_t>> sets(files.size());
  for (size_t place = 0; place < by_hash.size(); ++place) {
    const int64_t file = file_of[place];
    sets[look_alikes[first[file]] <= kMostCopies ? first[file] : file].push_back(by_hash[place].second);
  }
  std::erase_if(sets, [](const std::vector<int64_t>& set) { return set.size() < 2; });
  return sets;
}

}  // namespace vit
