#include "dataset/split.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "dataset/reading.h"

namespace vit {
namespace {

using Family = std::vector<size_t>;

/// The families in the order that `key` gives them.
std::map<uint64_t, Family> shuffled_families(std::span<const Sample> samples, uint64_t key) {
  std::map<uint64_t, Family> families;
  const auto keys = family_keys(samples);
  for (size_t i = 0; i < keys.size(); ++i) families[mix(key, keys[i])].push_back(i);
  return families;
}

std::map<int64_t, int64_t> stratum_counts(std::span<const Sample> samples, const Family& family) {
  std::map<int64_t, int64_t> counts;
  for (const size_t i : family) ++counts[samples[i].stratum];
  return counts;
}

}  // namespace

std::vector<uint64_t> family_keys(std::span<const Sample> samples) {
  // Union-find over hashes and groups. A family's key is its smallest group, so that it survives new images.
  constexpr uint64_t kImageBit = uint64_t{1} << 63;
  std::unordered_map<uint64_t, uint64_t> parent;
  const auto root = [&](uint64_t key) {
    for (auto up = parent.find(key); up != parent.end(); up = parent.find(key)) {
      if (const auto further = parent.find(up->second); further != parent.end()) up->second = further->second;
      key = up->second;
    }
    return key;
  };
  const auto join = [&](uint64_t one, uint64_t other) {
    const auto [low, high] = std::minmax({root(one), root(other)});
    if (low != high) parent[high] = low;
  };
  for (const Sample& sample : samples) {
    if (!sample.group.empty()) join(sample.hash | kImageBit, hash_bytes(sample.group) & ~kImageBit);
    if (sample.burst != 0) join(sample.hash | kImageBit, sample.burst | kImageBit);
  }
  for (const std::vector<int64_t>& copies : sets_of_copies(samples)) {
    for (const int64_t i : copies) join(samples[i].hash | kImageBit, samples[copies[0]].hash | kImageBit);
  }
  std::vector<uint64_t> keys;
  keys.reserve(samples.size());
  for (const Sample& sample : samples) keys.push_back(root(sample.hash | kImageBit));
  return keys;
}

std::vector<Sample> split_off(std::vector<Sample>& samples, double fraction, uint64_t key) {
  if (fraction == 0) return {};
  struct Tally {
    int64_t total = 0;
    int64_t taken = 0;
  };
  std::map<int64_t, Tally> tallies;
  for (const Sample& sample : samples) ++tallies[sample.stratum].total;

  std::vector<bool> taken(samples.size());
  for (const auto& [order, family] : shuffled_families(samples, key)) {
    const auto counts = stratum_counts(samples, family);
    double gain = 0;  // How much nearer to their shares the classes would come.
    bool empties_a_class = false;
    bool serves_a_new_class = false;
    for (const auto& [index, count] : counts) {
      const Tally& tally = tallies[index];
      const double wanted = std::round(fraction * static_cast<double>(tally.total)) - static_cast<double>(tally.taken);
      gain += std::abs(wanted) - std::abs(wanted - static_cast<double>(count));
      empties_a_class |= tally.taken + count == tally.total;
      serves_a_new_class |= tally.taken == 0 && 2 * count <= tally.total && (tally.total >= 4 || wanted > 0);
    }
    if (empties_a_class || (gain <= 0 && !serves_a_new_class)) continue;
    for (const auto& [index, count] : counts) tallies[index].taken += count;
    for (const size_t i : family) taken[i] = true;
  }

  std::vector<Sample> kept;
  std::vector<Sample> moved;
  for (size_t i = 0; i < samples.size(); ++i) (taken[i] ? moved : kept).push_back(std::move(samples[i]));
  samples = std::move(kept);
  return moved;
}

std::vector<int64_t> assign_folds(std::span<const Sample> samples, int64_t folds, uint64_t key) {
  std::vector<int64_t> fold_of(samples.size());
  std::map<int64_t, int64_t> dealt;
  for (const auto& [order, family] : shuffled_families(samples, key)) {
    const int64_t index = stratum_counts(samples, family).begin()->first;
    const int64_t fold = (index + dealt[index]++) % folds;
    for (const size_t i : family) fold_of[i] = fold;
  }
  return fold_of;
}

}  // namespace vit
