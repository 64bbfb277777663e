#pragma once

#include <concepts>
#include <cstdint>
#include <stdexcept>

namespace vit {

struct Auto {};
constexpr Auto kAuto;

/// A setting, or `auto`, which a run's plan settles.
template <class Value>
class ValueOrAuto {
 public:
  constexpr ValueOrAuto() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  constexpr ValueOrAuto(Auto /*unused*/) {}
  constexpr ValueOrAuto(const std::convertible_to<Value> auto& value) : value_(value), given_(true) {}
  // NOLINTEND(google-explicit-constructor)

  /// Throws rather than let `auto` pass for a value.
  constexpr Value operator*() const {
    if (!given_) throw std::logic_error("a setting was used while it was still `auto`");
    return value_;
  }
  constexpr Value value_or(Value if_auto) const { return given_ ? value_ : if_auto; }

  bool operator==(const ValueOrAuto&) const = default;

 private:
  Value value_{};
  bool given_ = false;
};

using AutoOr = ValueOrAuto<int64_t>;

}  // namespace vit
