#pragma once

#include <cstdint>
#include <vector>

#include "config/settings.h"

namespace vit {

/// The source's samples that one sample of a resized axis mixes.
struct Window {
  int64_t first = 0;
  std::vector<double> weights;  ///< They add up to 1.
};

/// Keys' cubic convolution kernel. Pillow takes a `sharpness` of -0.5, and PyTorch without antialiasing -0.75.
double cubic(double distance, double sharpness);

/// Sets `window` for sample `index` of an axis whose samples lie `scale` source samples apart. When shrinking, the
/// filter widens by as much, which is the antialiasing. It is cut off at the ends of the source's `length`.
void place_window(int64_t index, double scale, int64_t length, Interpolation interpolation, Window& window);

/// No window at that scale has more weights.
int64_t widest_window(double scale, Interpolation interpolation);

}  // namespace vit
