#include "image/mirroring.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "base/parallel.h"
#include "image/resize.h"

namespace vit {
namespace {

constexpr int64_t kSide = 32;
constexpr int64_t kDirections = 16;
/// Where things lie counts, but for less than their shape does.
constexpr float kQuarterWeight = 0.5F;
constexpr int64_t kFewestWitnesses = 4;

/// A histogram of the gradients' directions over the whole picture, and one for each quarter.
std::vector<float> edges_of(const Image& grey) {
  std::vector<float> bins(5 * kDirections);
  for (int64_t y = 1; y + 1 < kSide; ++y) {
    for (int64_t x = 1; x + 1 < kSide; ++x) {
      const auto across = static_cast<float>(*grey.at(x + 1, y) - *grey.at(x - 1, y));
      const auto down = static_cast<float>(*grey.at(x, y + 1) - *grey.at(x, y - 1));
      const float turn = std::atan2(down, across) / (2 * std::numbers::pi_v<float>);
      const int64_t direction = (std::lround(turn * kDirections) + kDirections) % kDirections;
      const int64_t quarter = 2 * y / kSide * 2 + 2 * x / kSide;
      const float strength = std::hypot(across, down);
      bins[direction] += strength;
      bins[(1 + quarter) * kDirections + direction] += kQuarterWeight * strength;
    }
  }
  const float length = std::sqrt(std::inner_product(bins.begin(), bins.end(), bins.begin(), 1e-6F));
  for (float& bin : bins) bin /= length;
  return bins;
}

int64_t nearest_class(const std::vector<float>& edges, std::span<const EdgeProfile> pictures, int64_t other_than) {
  std::pair<float, int64_t> best{-1, 0};
  for (int64_t i = 0; i < std::ssize(pictures); ++i) {
    const float likeness = std::inner_product(edges.begin(), edges.end(), pictures[i].upright.begin(), 0.0F);
    if (i != other_than && likeness > best.first) best = {likeness, pictures[i].class_index};
  }
  return best.second;
}

}  // namespace

EdgeProfile edge_profile_of(const Image& rgb, int64_t class_index) {
  const Image grey = to_grey(resize(rgb, {0, 0, rgb.width, rgb.height}, kSide, kSide, Interpolation::bilinear));
  return {class_index, edges_of(grey), edges_of(orient(grey, 2))};
}

std::optional<std::pair<int64_t, int64_t>> mirrored_classes(std::span<const EdgeProfile> pictures) {
  std::vector<std::pair<int64_t, int64_t>> answers(pictures.size());
  parallel_for(std::ssize(pictures), [&](int64_t i) {
    answers[i] = {nearest_class(pictures[i].upright, pictures, i), nearest_class(pictures[i].mirrored, pictures, i)};
  });
  std::map<int64_t, int64_t> sizes;
  std::map<std::pair<int64_t, int64_t>, int64_t> turned;  // Pictures that look like their class until mirrored.
  for (size_t i = 0; i < pictures.size(); ++i) {
    const int64_t own = pictures[i].class_index;
    ++sizes[own];
    if (answers[i].first == own && answers[i].second != own) ++turned[answers[i]];
  }
  // By chance that happens to a quarter of a class at most. It must hold both ways: a shoe that faces the wrong way may
  // pass for a bag, but no mirrored bag passes for a shoe.
  const auto mostly_turns = [&](int64_t from, int64_t into) {
    const auto found = turned.find({from, into});
    return found != turned.end() && found->second >= kFewestWitnesses && 2 * found->second >= sizes[from];
  };
  for (const auto& [pair, count] : turned) {
    if (mostly_turns(pair.first, pair.second) && mostly_turns(pair.second, pair.first)) return pair;
  }
  return std::nullopt;
}

}  // namespace vit
