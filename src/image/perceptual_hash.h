#pragma once

#include <array>
#include <span>
#include <vector>

#include "image/image.h"

namespace vit {

/// What is left of a picture after any resizing or recompression.
struct PerceptualHash {
  static constexpr int64_t kSide = 8;

  std::array<uint8_t, kSide * kSide> brightness{};
  std::array<int8_t, 8> tint{};  ///< Half of red and of blue, less the brightness, in each quarter.
};

PerceptualHash perceptual_hash_of(const Image& rgb);

/// Of the two thumbnails' brightness, from -1 to 1; 0 if either is plain.
double correlation(const PerceptualHash& one, const PerceptualHash& other);

/// For each picture, the first one that it is a copy of, directly or through other copies; itself if there is none.
/// The time is that of a few sorts.
std::vector<int64_t> first_copies(std::span<const PerceptualHash> pictures);

}  // namespace vit
