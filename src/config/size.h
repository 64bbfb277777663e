#pragma once

#include <cstdint>
#include <string>

#include "config/auto_or.h"

namespace vit {

/// Of a model's input in pixels, or of its grid in patches. One number means a square.
struct Size {
  constexpr Size() = default;
  constexpr Size(int64_t side) : height(side), width(side) {}  // NOLINT(google-explicit-constructor)
  constexpr Size(int64_t down, int64_t across) : height(down), width(across) {}

  constexpr int64_t area() const { return height * width; }
  constexpr bool is_square() const { return height == width; }
  constexpr Size operator*(int64_t factor) const { return {height * factor, width * factor}; }
  constexpr Size operator/(int64_t divisor) const { return {height / divisor, width / divisor}; }
  bool operator==(const Size&) const = default;

  int64_t height = 0;
  int64_t width = 0;
};

using SizeOrAuto = ValueOrAuto<Size>;

/// As a config spells it: "224", or "[112, 448]".
inline std::string format_as(Size size) {
  const std::string height = std::to_string(size.height);
  return size.is_square() ? height : "[" + height + ", " + std::to_string(size.width) + "]";
}

}  // namespace vit
