#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace vit {

/// What a stream is for. The numbers are part of every seeded result, so add new ones at the end.
enum class Purpose : uint8_t { split, holdout, init, shuffle, augment, mix, dropout, folds, trial };

/// SplitMix64's finaliser over two words.
constexpr uint64_t mix(uint64_t key, uint64_t value) {
  uint64_t z = key + 0x9e3779b97f4a7c15ULL * (value + 1);
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
  return z ^ (z >> 31);
}

/// Streams depend only on what they are for, never on what was drawn before. That makes resuming exact, and results
/// independent of which thread prepares which image.
constexpr uint64_t stream_key(int64_t seed, Purpose purpose, uint64_t major = 0, uint64_t minor = 0) {
  return mix(mix(mix(mix(0, static_cast<uint64_t>(seed)), static_cast<uint64_t>(purpose)), major), minor);
}

uint64_t hash_bytes(std::string_view bytes, uint64_t seed = 0);

/// A counter-based stream. The standard library's distributions differ between vendors, so these are spelled out.
class Random {
 public:
  explicit Random(uint64_t key) : key_(key) {}

  uint64_t bits() { return mix(key_, counter_++); }
  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  double uniform(double low, double high) { return low + (high - low) * uniform(); }
  bool chance(double probability) { return uniform() < probability; }
  int64_t below(int64_t count) { return static_cast<int64_t>(bits() % static_cast<uint64_t>(count)); }

  /// Beta(alpha, alpha).
  double beta(double alpha);

  std::vector<int64_t> permutation(int64_t count);

 private:
  double normal();
  double gamma(double shape);

  uint64_t key_;
  uint64_t counter_ = 0;
};

}  // namespace vit
