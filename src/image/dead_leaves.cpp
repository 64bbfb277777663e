#include "image/dead_leaves.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/random.h"

namespace vit {

Image dead_leaves(int64_t side) {
  constexpr int kLeaves = 300;
  Image image = Image::make(side, side, 3);
  Random random(0);
  for (int leaf = 0; leaf < kLeaves; ++leaf) {
    // The first covers everything. The others thin out towards the top, which stays as plain as a sky.
    const int64_t radius =
        std::llround(static_cast<double>(side) * (leaf == 0 ? 2 : 0.015 / std::sqrt(random.uniform(0.004, 1)))) + 1;
    const int64_t centre_x = random.below(side);
    const int64_t centre_y = std::max(random.below(side), side / 4 + random.below(side - side / 4));
    const double grey = random.uniform(20, 235);
    const double grain = random.chance(0.3) ? 25 : 3;
    const std::array colour{grey + random.uniform(-60, 60), grey + random.uniform(-30, 30),
                            grey + random.uniform(-60, 60)};
    for (int64_t y = std::max<int64_t>(0, centre_y - radius); y < std::min(side, centre_y + radius); ++y) {
      const auto reach = static_cast<int64_t>(std::sqrt(radius * radius - (y - centre_y) * (y - centre_y)));
      const double shade = 30 * static_cast<double>(centre_y - y) / static_cast<double>(radius);
      for (int64_t x = std::max<int64_t>(0, centre_x - reach); x < std::min(side, centre_x + reach); ++x) {
        const double noise = random.uniform(-grain, grain);
        for (size_t c = 0; c < 3; ++c)
          image.at(x, y)[c] = static_cast<uint8_t>(std::clamp(colour[c] + shade + noise, 0.0, 255.0));
      }
    }
  }
  return image;
}

}  // namespace vit
