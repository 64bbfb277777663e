#pragma once

#include <cstdint>
#include <stdexcept>

namespace vit {

/// A whole-number setting, or `auto`, which a run's plan settles.
class AutoOr {
 public:
  constexpr AutoOr() = default;
  constexpr AutoOr(int64_t value) : value_(value), given_(true) {}  // NOLINT(google-explicit-constructor)

  /// Throws rather than let `auto` pass for a number.
  constexpr int64_t operator*() const {
    if (!given_) throw std::logic_error("a setting was used while it was still `auto`");
    return value_;
  }
  constexpr int64_t value_or(int64_t if_auto) const { return given_ ? value_ : if_auto; }

  bool operator==(const AutoOr&) const = default;

 private:
  int64_t value_ = 0;
  bool given_ = false;
};

constexpr AutoOr kAuto;

}  // namespace vit
