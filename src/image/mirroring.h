#pragma once

#include <optional>
#include <span>
#include <vector>

#include "image/image.h"

namespace vit {

/// Which way a picture's edges face, as it is and as its mirror image. Both have length 1.
struct EdgeProfile {
  int64_t class_index = 0;
  std::vector<float> upright;
  std::vector<float> mirrored;
};

EdgeProfile edge_profile_of(const Image& rgb, int64_t class_index);

/// Two classes that are each other's mirror images, such as arrows to the left and to the right, if there are any.
std::optional<std::pair<int64_t, int64_t>> mirrored_classes(std::span<const EdgeProfile> pictures);

}  // namespace vit
