#include "image/perceptual_hash.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/parallel.h"
#include "base/random.h"

namespace vit {
namespace {

constexpr int64_t kSide = PerceptualHash::kSide;
constexpr int64_t kCells = kSide * kSide;

/// As a share of the picture's own contrast. Half-size JPEGs of quality 40 stay below 0.045, and different photos from
/// one burst above 0.12.
constexpr double kMostDifference = 0.06;
constexpr int kMostTintDifference = 3;
/// With less contrast than this, in levels, rounding would decide.
constexpr double kLeastContrast = 3;

constexpr int64_t kSorts = 12;
constexpr int64_t kNeighbours = 8;

/// Calls add(pixel, overlap) for the pixels of a line of `length` under one cell. The overlaps add up to `length`.
template <class Add>
void for_each_under(int64_t cell, int64_t length, const Add& add) {
  for (int64_t pixel = cell * length / kSide; pixel * kSide < (cell + 1) * length; ++pixel) {
    add(pixel, std::min((pixel + 1) * kSide, (cell + 1) * length) - std::max(pixel * kSide, cell * length));
  }
}

double covariance(const PerceptualHash& one, const PerceptualHash& other) {
  const auto mean = [](const auto& cells) { return std::accumulate(cells.begin(), cells.end(), 0) / double{kCells}; };
  const int products = std::inner_product(one.brightness.begin(), one.brightness.end(), other.brightness.begin(), 0);
  return products / double{kCells} - mean(one.brightness) * mean(other.brightness);
}

double variance_of(const PerceptualHash& picture) { return covariance(picture, picture); }

bool look_alike(const PerceptualHash& one, const PerceptualHash& other, double variance) {
  int squares = 0;
  for (int64_t i = 0; i < kCells; ++i) {
    const int difference = one.brightness[i] - other.brightness[i];
    squares += difference * difference;
  }
  return squares <= kMostDifference * kMostDifference * variance * kCells &&
         std::ranges::equal(one.tint, other.tint, [](int a, int b) { return std::abs(a - b) <= kMostTintDifference; });
}

/// Each bit compares two cells, so copies share a long prefix and sort next to each other.
uint64_t sort_key(const PerceptualHash& picture, int64_t sort) {
  constexpr int kMargin = 4;  // So that noise on a plain background flips no bit.
  uint64_t key = 0;
  for (uint64_t bit = 0; bit < 64; ++bit) {
    const uint64_t pair = mix(sort, bit);
    const bool brighter = picture.brightness[pair % kCells] > picture.brightness[pair / kCells % kCells] + kMargin;
    key = key << 1 | (brighter ? 1 : 0);
  }
  return key;
}

}  // namespace

PerceptualHash perceptual_hash_of(const Image& rgb) {
  PerceptualHash result;
  std::array<double, 8> tint{};
  std::vector<uint32_t> band(rgb.width * 3);
  for (int64_t row = 0; row < kSide; ++row) {
    std::ranges::fill(band, 0);
    for_each_under(row, rgb.height, [&](int64_t y, int64_t overlap) {
      std::ranges::transform(band, std::span(rgb.at(0, y), band.size()), band.begin(),
                             [weight = static_cast<uint16_t>(overlap)](uint32_t sum, uint8_t value) {
                               return sum + static_cast<uint16_t>(weight * value);
                             });
    });
    for (int64_t column = 0; column < kSide; ++column) {
      std::array<int64_t, 3> sums{};
      for_each_under(column, rgb.width, [&](int64_t x, int64_t overlap) {
        for (int64_t c = 0; c < 3; ++c) sums[c] += overlap * band[x * 3 + c];
      });
      std::array<uint8_t, 3> mean{};
      const int64_t area = rgb.width * rgb.height;
      for (int64_t c = 0; c < 3; ++c) mean[c] = static_cast<uint8_t>((sums[c] + area / 2) / area);
      const uint8_t brightness = result.brightness[row * kSide + column] = luma(mean.data());
      const int64_t quarter = row * 2 / kSide * 2 + column * 2 / kSide;
      tint[2 * quarter] += mean[0] - brightness;
      tint[2 * quarter + 1] += mean[2] - brightness;
    }
  }
  std::ranges::transform(tint, result.tint.begin(), [](double sum) { return std::lround(sum * 2 / kCells); });
  return result;
}

double correlation(const PerceptualHash& one, const PerceptualHash& other) {
  const double spread = std::sqrt(variance_of(one) * variance_of(other));
  return spread > 0 ? covariance(one, other) / spread : 0;
}

std::vector<int64_t> first_copies(std::span<const PerceptualHash> pictures) {
  std::vector<double> variances(pictures.size());
  std::ranges::transform(pictures, variances.begin(), variance_of);
  std::vector<std::vector<std::pair<int64_t, int64_t>>> pairs(kSorts);
  parallel_for(kSorts, [&](int64_t sort) {
    std::vector<std::pair<uint64_t, int64_t>> order;
    for (int64_t i = 0; i < std::ssize(pictures); ++i) {
      if (variances[i] >= kLeastContrast * kLeastContrast) order.emplace_back(sort_key(pictures[i], sort), i);
    }
    std::ranges::sort(order);
    for (int64_t place = 1; place < std::ssize(order); ++place) {
      const int64_t one = order[place].second;
      for (int64_t back = 1; back <= std::min(place, kNeighbours); ++back) {
        const int64_t other = order[place - back].second;
        if (!look_alike(pictures[one], pictures[other], std::min(variances[one], variances[other]))) continue;
        pairs[sort].emplace_back(one, other);
        break;
      }
    }
  });

  std::vector<int64_t> first(pictures.size());
  std::ranges::iota(first, 0);
  const auto root = [&](int64_t i) {
    while (first[i] != i) i = first[i] = first[first[i]];
    return i;
  };
  for (const auto& found : pairs) {
    for (const auto& [one, other] : found) {
      const auto [low, high] = std::minmax({root(one), root(other)});
      first[high] = low;
    }
  }
  for (int64_t i = 0; i < std::ssize(first); ++i) first[i] = root(i);
  return first;
}

}  // namespace vit
