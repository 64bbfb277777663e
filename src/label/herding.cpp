#include "label/herding.h"

#include <algorithm>
#include <cmath>
#include <queue>

namespace vit {
namespace {

/// A photo of the usual margin counts for a seventh of one that is on the fence.
constexpr float kSharpness = 2;

/// From 0 to 1, for a cosine. It is (1 + x/4)^4, which is near the Gaussian kernel e^x and much cheaper.
float likeness(float cosine) {
  const float root = 1 + (cosine - 1) / 4;
  return root * root * root * root;
}

}  // namespace

std::vector<int64_t> herd(const Points& pool, std::span<const float> doubts, const Points& labelled, int64_t count) {
  const Points within = dots(pool, pool);
  const Points to_labelled = dots(pool, labelled);
  std::vector<float> covered(pool.count());
  for (int64_t i = 0; i < pool.count() && labelled.count() > 0; ++i)
    covered[i] = likeness(std::ranges::max(to_labelled[i]));
  const auto gain_of = [&](int64_t photo) {
    const float* cosines = within[photo].data();
    float gain = 0;
#pragma omp simd reduction(+ : gain)
    for (int64_t i = 0; i < pool.count(); ++i) {
      const float more = likeness(cosines[i]) - covered[i];
      gain += doubts[i] * (more + std::abs(more));
    }
    return gain;
  };

  // Gains only fall, so one that is still the largest when it is worked out again is the best.
  std::priority_queue<std::pair<float, int64_t>> candidates;
  for (int64_t photo = 0; photo < pool.count(); ++photo) candidates.emplace(gain_of(photo), photo);
  std::vector<int64_t> chosen;
  while (std::ssize(chosen) < count && !candidates.empty()) {
    const int64_t photo = candidates.top().second;
    candidates.pop();
    if (const float gain = gain_of(photo); !candidates.empty() && gain < candidates.top().first) {
      candidates.emplace(gain, photo);
      continue;
    }
    chosen.push_back(photo);
    for (int64_t i = 0; i < pool.count(); ++i) covered[i] = std::max(covered[i], likeness(within[photo][i]));
  }
  return chosen;
}

std::vector<float> doubts_from(std::vector<float> margins) {
  if (margins.empty()) return {};
  std::vector<float> sorted = margins;
  std::ranges::sort(sorted);
  const float usual = std::max(sorted[sorted.size() / 2], 1e-6F);
  for (float& margin : margins) margin = std::exp(-kSharpness * margin / usual);
  return margins;
}

}  // namespace vit
