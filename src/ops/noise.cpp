#include "ops/noise.h"

#include "base/random.h"

namespace vit::ops {

std::vector<uint32_t> row_keys(const Dropout& dropout, const Pass& pass, int64_t groups, int64_t rows) {
  std::vector<uint32_t> keys;
  keys.reserve(pass.noise_keys.size() * groups * rows);
  for (const uint64_t image : pass.noise_keys) {
    for (int64_t group = 0; group < groups; ++group) {
      Random stream(mix(mix(image, dropout.site), group));
      for (int64_t row = 0; row < rows; ++row) keys.push_back(static_cast<uint32_t>(stream.bits()));
    }
  }
  return keys;
}

std::vector<float> path_scales(const Dropout& drop_path, const Pass& pass, int64_t rows) {
  std::vector<float> scales;
  for (const uint64_t image : pass.noise_keys) {
    const bool dropped = Random(mix(image, drop_path.site)).chance(drop_path.rate);
    scales.insert(scales.end(), rows, dropped ? 0 : static_cast<float>(1 / (1 - drop_path.rate)));
  }
  return scales;
}

}  // namespace vit::ops
