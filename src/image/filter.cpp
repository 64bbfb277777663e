#include "image/filter.h"

#include <algorithm>
#include <cmath>

namespace vit {
namespace {

double reach_of(double scale, Interpolation interpolation) {
  return std::max(scale, 1.0) * (interpolation == Interpolation::bicubic ? 2 : 1);
}

}  // namespace

double cubic(double distance, double sharpness) {
  const double x = std::abs(distance);
  if (x < 1) return ((sharpness + 2) * x - (sharpness + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * sharpness : 0;
}

void place_window(int64_t index, double scale, int64_t length, Interpolation interpolation, Window& window) {
  const double centre = (static_cast<double>(index) + 0.5) * scale;
  const double reach = reach_of(scale, interpolation);
  const double narrowing = 1 / std::max(scale, 1.0);
  const auto nearest = [](double place) { return static_cast<int64_t>(std::floor(place + 0.5)); };
  window.first = std::max<int64_t>(0, nearest(centre - reach));
  window.weights.resize(std::min(length, nearest(centre + reach)) - window.first);
  double sum = 0;
  for (int64_t i = 0; i < std::ssize(window.weights); ++i) {
    const double distance = (static_cast<double>(window.first + i) - centre + 0.5) * narrowing;
    sum += window.weights[i] =
        interpolation == Interpolation::bicubic ? cubic(distance, -0.5) : std::max(0.0, 1 - std::abs(distance));
  }
  for (double& weight : window.weights) weight /= sum;
}

int64_t widest_window(double scale, Interpolation interpolation) {
  return 2 * static_cast<int64_t>(std::ceil(reach_of(scale, interpolation))) + 1;
}

}  // namespace vit
