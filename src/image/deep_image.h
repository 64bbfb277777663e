#pragma once

#include <vector>

#include "config/settings.h"
#include "image/image.h"

namespace vit {

/// Samples that are not yet 8-bit levels, such as a thermal camera's or a microscope's. Row by row, interleaved.
struct DeepImage {
  int64_t width = 0;
  int64_t height = 0;
  int64_t colours = 0;  ///< 1 or 3.
  bool has_alpha = false;
  /// What the format takes for white, and for opaque. 0 for signed and floating-point samples, where it cannot say.
  double full_scale = 0;
  std::vector<float> samples;

  int64_t channels() const { return colours + (has_alpha ? 1 : 0); }

  /// About `count` of the colour samples, from all over the picture. None is infinite or NaN.
  std::vector<float> some_values(int64_t count) const;
  /// The least and the greatest of them all.
  ValueRange extremes() const;
};

/// RGB or RGBA. With no range, from 0 to the full scale, or failing that between the picture's own extremes.
Image to_levels(const DeepImage& image, std::optional<ValueRange> range);

}  // namespace vit
