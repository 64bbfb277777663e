#include "train/bursts.h"

#include <ATen/ATen.h>

#include <numeric>

namespace vit {
namespace {

/// The cosine of centred features. Below this, the grocery photos' bursts grow no further, while Fashion-MNIST, which
/// has none, still scores as it does with random folds.
constexpr float kLeastSimilarity = 0.8F;
constexpr int64_t kLargestBurst = 16;
constexpr int64_t kNeighbours = 8;
/// A larger class is searched in parts, so that the time stays linear.
constexpr int64_t kMostCompared = 4096;

/// Joins the most similar pairs first. Returns a burst's number for each row of `units`.
std::vector<int64_t> bursts_among(const Tensor& units) {
  const int64_t count = units.size(0);
  const auto [similarities, neighbours] = at::mm(units, units.t()).topk(std::min(kNeighbours + 1, count), 1);
  const auto similarity = similarities.accessor<float, 2>();
  const auto neighbour = neighbours.accessor<int64_t, 2>();
  std::vector<std::tuple<float, int64_t, int64_t>> pairs;
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t k = 0; k < similarity.size(1) && similarity[i][k] > kLeastSimilarity; ++k)
      pairs.emplace_back(-similarity[i][k], i, neighbour[i][k]);
  }
  std::ranges::sort(pairs);

  std::vector<int64_t> burst_of(count);
  std::iota(burst_of.begin(), burst_of.end(), 0);
  std::vector<int64_t> sizes(count, 1);
  for (const auto& [order, one, other] : pairs) {
    const int64_t kept = burst_of[one];
    const int64_t joined = burst_of[other];
    if (kept == joined || sizes[kept] + sizes[joined] > std::min(kLargestBurst, count / 2)) continue;
    sizes[kept] += sizes[joined];
    std::ranges::replace(burst_of, joined, kept);
  }
  return burst_of;
}

}  // namespace

void mark_bursts(const Tensor& features, std::span<Sample> samples, const Ranks& ranks) {
  std::map<int64_t, std::vector<int64_t>> by_stratum;
  for (int64_t i = 0; i < std::ssize(samples); ++i) by_stratum[samples[i].stratum].push_back(i);
  const Tensor centre = features.mean(0);
  std::vector<uint64_t> keys(samples.size());
  for (const auto& [index, rows] : by_stratum) {
    for (const Tensor& part : at::tensor(rows).tensor_split(ceil_div(std::ssize(rows), kMostCompared))) {
      const Tensor centred = features.index_select(0, part) - centre;
      const auto burst_of = bursts_among(centred / centred.norm(2, 1, true).clamp_min(1e-12));
      const auto row = part.accessor<int64_t, 1>();
      for (int64_t i = 0; i < row.size(0); ++i) keys[row[i]] = samples[row[burst_of[i]]].hash;
    }
  }
  ranks.broadcast(keys.data(), std::ssize(keys) * int64_t{sizeof(uint64_t)});
  for (size_t i = 0; i < samples.size(); ++i) samples[i].burst = keys[i];
}

}  // namespace vit
