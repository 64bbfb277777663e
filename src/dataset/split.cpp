#include "dataset/split.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "dataset/reading.h"

namespace vit {
namespace {

using Family = std::vector<size_t>;

/// Coverage::within_share allows this many times the share, and for the sake of small sets this many images more.
constexpr double kMostOvershoot = 1.1;
constexpr double kSmallOvershoot = 48;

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

struct Tally {
  int64_t total = 0;
  int64_t taken = 0;
};

/// Of taking a family.
struct Merit {
  double gain = 0;  ///< How much nearer to their shares the strata would come.
  bool empties_a_stratum = false;
  bool serves_a_new_stratum = false;
};

Merit merit_of(const std::map<int64_t, int64_t>& counts, const std::map<int64_t, Tally>& tallies, double fraction) {
  Merit merit;
  for (const auto& [index, count] : counts) {
    const Tally& tally = tallies.at(index);
    const double wanted = std::round(fraction * static_cast<double>(tally.total)) - static_cast<double>(tally.taken);
    merit.gain += std::abs(wanted) - std::abs(wanted - static_cast<double>(count));
    merit.empties_a_stratum |= tally.taken + count == tally.total;
    merit.serves_a_new_stratum |= tally.taken == 0 && 2 * count <= tally.total && (tally.total >= 4 || wanted > 0);
  }
  return merit;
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

std::vector<Sample> split_off(std::vector<Sample>& samples, double fraction, uint64_t key, Coverage coverage) {
  if (fraction == 0) return {};
  std::map<int64_t, Tally> tallies;
  for (const Sample& sample : samples) ++tallies[sample.stratum].total;
  std::vector<bool> taken(samples.size());
  double room = kMostOvershoot * fraction * static_cast<double>(samples.size()) + kSmallOvershoot;
  const auto take = [&](const Family& family) {
    for (const size_t i : family) {
      ++tallies[samples[i].stratum].taken;
      taken[i] = true;
    }
    room -= static_cast<double>(family.size());
  };

  std::vector<Family> too_large;
  for (const auto& [order, family] : shuffled_families(samples, key)) {
    const Merit merit = merit_of(stratum_counts(samples, family), tallies, fraction);
    const bool may_wait = coverage == Coverage::within_share && family.size() > 1 && samples[family[0]].group.empty();
    if (merit.empties_a_stratum) continue;
    if (merit.gain > 0 || (merit.serves_a_new_stratum && !may_wait)) {
      take(family);
    } else if (merit.serves_a_new_stratum) {
      too_large.push_back(family);
    }
  }
  std::ranges::stable_sort(too_large, {}, &Family::size);
  for (const Family& family : too_large) {
    const Merit merit = merit_of(stratum_counts(samples, family), tallies, fraction);
    if (merit.serves_a_new_stratum && !merit.empties_a_stratum && static_cast<double>(family.size()) <= room)
      take(family);
  }
  if (std::ranges::count(taken, true) == 0 && !too_large.empty()) take(too_large[0]);

  std::vector<Sample> kept;
  std::vector<Sample> moved;
  for (size_t i = 0; i < samples.size(); ++i) (taken[i] ? moved : kept).push_back(std::move(samples[i]));
  samples = std::move(kept);
  return moved;
}

std::vector<int64_t> assign_folds(std::span<const Sample> samples, int64_t folds, uint64_t key) {
  std::vector<int64_t> fold_of(samples.size());
  std::map<int64_t, std::vector<int64_t>> dealt;  // Each stratum's images in each fold.
  for (const auto& [order, family] : shuffled_families(samples, key)) {
    const auto counts = stratum_counts(samples, family);
    std::vector<int64_t> crowding(folds);
    for (const auto& [stratum, count] : counts) {
      const std::vector<int64_t>& sizes = dealt.try_emplace(stratum, folds).first->second;
      for (int64_t fold = 0; fold < folds; ++fold) crowding[fold] += count * sizes[fold];
    }
    const int64_t emptiest = std::ranges::min_element(crowding) - crowding.begin();
    for (const auto& [stratum, count] : counts) dealt[stratum][emptiest] += count;
    for (const size_t i : family) fold_of[i] = emptiest;
  }
  return fold_of;
}

}  // namespace vit
