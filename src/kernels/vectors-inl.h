// Helpers for the vector kernels. Highway compiles this once per instruction set, hence the toggling guard.
#if defined(VIT_KERNELS_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef VIT_KERNELS_VECTORS_INL_H
#undef VIT_KERNELS_VECTORS_INL_H
#else
#define VIT_KERNELS_VECTORS_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <array>
#include <numbers>

#include "kernels/rows.h"

HWY_BEFORE_NAMESPACE();
namespace vit::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Bf16 = hwy::bfloat16_t;
using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Vec = hn::Vec<Floats>;

HWY_INLINE Vec splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vec zeros() { return hn::Zero(Floats()); }
HWY_INLINE float sum_of(Vec v) { return hn::ReduceSum(Floats(), v); }

/// One vector's place in a row. Loads widen to fp32 and stores narrow from it; past a row's end, loads give zeros.
template <bool kWhole>
struct Lanes {
  int64_t first;
  size_t count;

  template <class T>
  HWY_INLINE Vec load(const T* row) const {
    const hn::Rebind<T, Floats> tag;
    const auto stored = kWhole ? hn::LoadU(tag, row + first) : hn::LoadN(tag, row + first, count);
    if constexpr (std::is_same_v<T, float>) {
      return stored;
    } else if constexpr (std::is_same_v<T, Bf16>) {
      return hn::PromoteTo(Floats(), stored);
    } else {
      return hn::ConvertTo(Floats(), hn::PromoteTo(hn::RebindToSigned<Floats>(), stored));
    }
  }

  template <class T>
  HWY_INLINE void store(Vec value, T* row) const {
    const hn::Rebind<T, Floats> tag;
    hn::Vec<decltype(tag)> narrow;
    if constexpr (std::is_same_v<T, float>) {
      narrow = value;
    } else if constexpr (std::is_integral_v<T>) {
      // Callers keep the value in range. Adding this leaves the nearest integer in the low bits.
      const auto rounded = hn::BitCast(Words(), hn::Add(value, splat(0x1.8p23F)));
      narrow = hn::BitCast(tag, hn::TruncateTo(hn::RebindToUnsigned<decltype(tag)>(), rounded));
    } else {
      narrow = hn::DemoteTo(tag, value);
    }
    if constexpr (kWhole) {
      hn::StoreU(narrow, tag, row + first);
    } else {
      hn::StoreN(narrow, tag, row + first, count);
    }
  }

  /// Asks for this place in a row that is needed soon, so that the wait overlaps arithmetic. Any address will do.
  template <class T>
  HWY_INLINE void prefetch(const T* row) const {
    hwy::Prefetch(row + first);
  }

  HWY_INLINE void add_to(Vec value, float* row) const { store(hn::Add(load(row), value), row); }

  /// `value` inside the row and `filler` past its end.
  HWY_INLINE Vec inside(Vec value, Vec filler) const {
    return kWhole ? value : hn::IfThenElse(hn::FirstN(Floats(), count), value, filler);
  }
};

template <class Body>
HWY_INLINE void for_each_vector(int64_t length, const Body& body) {
  const auto step = static_cast<int64_t>(hn::Lanes(Floats()));
  int64_t first = 0;
  for (; first + step <= length; first += step) body(Lanes<true>{first, static_cast<size_t>(step)});
  if (first < length) body(Lanes<false>{first, static_cast<size_t>(length - first)});
}

/// Calls body(T()) for the element type T of a compute matrix.
template <class Body>
HWY_INLINE void with_type(Type type, const Body& body) {
  if (type == Type::bf16) {
    body(Bf16());
  } else {
    body(0.0F);
  }
}

/// Coefficients from the constant term up.
template <size_t kCount>
HWY_INLINE Vec polynomial(Vec x, const std::array<float, kCount>& coefficients) {
  Vec sum = splat(coefficients[kCount - 1]);
  HWY_UNROLL(8)
  for (size_t i = kCount - 1; i > 0; --i) sum = hn::MulAdd(sum, x, splat(coefficients[i - 1]));
  return sum;
}

/// 2^x for x <= 0, as exact as T can hold: minimax fits on [-1/2, 1/2] with relative errors of 7.5e-8 and 7.5e-5.
/// It stops at 2^-100, so that later products stay clear of the slow subnormal numbers.
template <class T>
HWY_INLINE Vec power_of_two(Vec x) {
  constexpr std::array kExact{1.00000007F, 0.693146967F, 0.240221196F, 0.0555071328F, 0.00967554537F, 0.00132764836F};
  constexpr std::array kCoarse{0.999928052F, 0.693260999F, 0.242611495F, 0.0551717934F};
  const Vec rounder = splat(0x1.8p23F);  // Adding it leaves the nearest integer in the low bits.
  x = hn::Max(x, splat(-100));
  const Vec shifted = hn::Add(x, rounder);
  const Vec fraction = hn::Sub(x, hn::Sub(shifted, rounder));
  const Vec mantissa = std::is_same_v<T, float> ? polynomial(fraction, kExact) : polynomial(fraction, kCoarse);
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(Words(), shifted));
  return hn::BitCast(Floats(), hn::Add(hn::BitCast(Words(), mantissa), exponent));
}

/// One row of a dropout mask.
class RowMask {
 public:
  RowMask(const Dropout& dropout, int64_t row)
      : key_(dropout.rate > 0 ? dropout.row_keys[row] : 0),
        threshold_(static_cast<uint32_t>(static_cast<double>(dropout.rate) * 0x1p32)),
        gain_(1 / (1 - dropout.rate)) {}

  /// Zeroes the dropped elements and scales the others up. The hash is MurmurHash3's finaliser.
  HWY_INLINE Vec apply(Vec value, int64_t column) const {
    if (threshold_ == 0) return value;
    const Words words;
    auto bits = hn::Add(hn::Iota(words, 0), hn::Set(words, key_ + static_cast<uint32_t>(column)));
    bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), hn::Set(words, 0x85ebca6bU));
    bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<13>(bits)), hn::Set(words, 0xc2b2ae35U));
    const auto dropped = hn::RebindMask(Floats(), hn::Lt(bits, hn::Set(words, threshold_)));
    return hn::IfThenZeroElse(dropped, hn::Mul(value, splat(gain_)));
  }

 private:
  uint32_t key_;
  uint32_t threshold_;
  float gain_;
};

}  // namespace vit::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
