#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rows_activation.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vit::kernels::HWY_NAMESPACE {
namespace {

struct Relu {
  // Unlike Max, this passes a NaN on.
  static HWY_INLINE Vec value(Vec x) { return hn::IfThenZeroElse(hn::Lt(x, zeros()), x); }
  static HWY_INLINE Vec slope(Vec x) { return hn::IfThenElseZero(hn::Gt(x, zeros()), splat(1)); }
};

/// For fp32: the normal distribution's tail by Abramowitz and Stegun 26.2.17, within 7.5e-8.
struct ExactGelu {
  static HWY_INLINE Vec density(Vec x) {
    const Vec exponent = hn::Mul(hn::Mul(x, x), splat(-0.5F * std::numbers::log2e_v<float>));
    return hn::Mul(power_of_two<float>(exponent),
                   splat(std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>));
  }
  static HWY_INLINE Vec cdf(Vec x) {
    constexpr std::array kTail{0.319381530F, -0.356563782F, 1.781477937F, -1.821255978F, 1.330274429F};
    const Vec t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.2316419F), splat(1)));
    const Vec tail = hn::Mul(hn::Mul(density(x), t), polynomial(t, kTail));
    return hn::IfThenElse(hn::Lt(x, zeros()), tail, hn::Sub(splat(1), tail));
  }
  static HWY_INLINE Vec value(Vec x) { return hn::Mul(x, cdf(x)); }
  static HWY_INLINE Vec slope(Vec x) { return hn::MulAdd(x, density(x), cdf(x)); }
};

/// For bf16: minimax fits of 1/2 + x P(x^2) on [-4, 4] that end at 0 and 1. The distribution is within 3.1e-5 and the
/// slope within 5.1e-4, against bf16's own rounding of 3.9e-3.
struct CoarseGelu {
  static HWY_INLINE Vec odd_fit(Vec x, const std::array<float, 8>& coefficients) {
    x = hn::Min(splat(4), hn::Max(splat(-4), x));
    return hn::MulAdd(x, polynomial(hn::Mul(x, x), coefficients), splat(0.5F));
  }
  static HWY_INLINE Vec value(Vec x) {
    constexpr std::array kCdf{0.398809969F,    -0.0660755325F,   0.00958974542F,  -0.0010236937F,
                              7.66154992e-05F, -3.74584014e-06F, 1.06001737e-07F, -1.30465711e-09F};
    return hn::Mul(hn::Max(splat(-4), x), odd_fit(x, kCdf));
  }
  static HWY_INLINE Vec slope(Vec x) {
    constexpr std::array kSlope{0.798668728F,    -0.265601849F,    0.0580155967F,   -0.00825834166F,
                                0.000769396471F, -4.48317701e-05F, 1.46952438e-06F, -2.0556306e-08F};
    return odd_fit(x, kSlope);
  }
};

/// x * sigmoid(2u), which is x (1 + tanh u) / 2 for u = sqrt(2 / pi) (x + 0.044715 x^3).
template <class T>
struct TanhGelu {
  static constexpr float kLinear = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  static constexpr float kCubic = 0.044715F * kLinear;

  static HWY_INLINE Vec sigmoid(Vec x) {
    const Vec twice_u = hn::Mul(hn::Abs(x), hn::MulAdd(hn::Mul(x, x), splat(kCubic), splat(kLinear)));
    const Vec odds = power_of_two<T>(hn::Mul(twice_u, splat(-std::numbers::log2e_v<float>)));
    return hn::Div(hn::IfThenElse(hn::Lt(x, zeros()), odds, splat(1)), hn::Add(odds, splat(1)));
  }
  static HWY_INLINE Vec value(Vec x) { return hn::Mul(x, sigmoid(x)); }
  static HWY_INLINE Vec slope(Vec x) {
    const Vec tail = sigmoid(hn::Neg(hn::Abs(x)));
    const Vec inner = hn::Mul(x, hn::MulAdd(hn::Mul(x, x), splat(3 * kCubic), splat(kLinear)));
    const Vec rest = hn::Sub(splat(1), tail);
    return hn::MulAdd(hn::Mul(tail, rest), inner, hn::IfThenElse(hn::Lt(x, zeros()), tail, rest));
  }
};

/// Calls body(T(), Function()).
template <class Body>
HWY_INLINE void with_function(Type type, Activation activation, const Body& body) {
  with_type(type, [&]<class T>(T element) {
    switch (activation) {
      case Activation::gelu:
        body(element, std::conditional_t<std::is_same_v<T, float>, ExactGelu, CoarseGelu>());
        break;
      case Activation::relu:
        body(element, Relu());
        break;
      case Activation::gelu_tanh:
        body(element, TanhGelu<T>());
        break;
    }
  });
}

void activate_rows(const Matrix& pre, Activation activation, const Dropout& dropout, const Matrix& out) {
  with_function(pre.type, activation, [&]<class T, class Function>(T, Function) {
    for (int64_t r = 0; r < pre.rows; ++r) {
      const T* in = pre.row<T>(r);
      T* result = out.row<T>(r);
      const RowMask mask(dropout, r);
      for_each_vector(pre.cols, [&](auto at) { at.store(mask.apply(Function::value(at.load(in)), at.first), result); });
    }
  });
}

void activate_rows_backward(const Matrix& pre, Activation activation, const Dropout& dropout, const Matrix& grad) {
  with_function(pre.type, activation, [&]<class T, class Function>(T, Function) {
    for (int64_t r = 0; r < pre.rows; ++r) {
      T* in = pre.row<T>(r);
      T* g = grad.row<T>(r);
      const T* later = pre.row<T>(r + 2);
      const RowMask mask(dropout, r);
      for_each_vector(pre.cols, [&](auto at) {
        at.prefetch(later);
        const Vec x = at.load(in);
        const Vec value = mask.apply(Function::value(x), at.first);
        at.store(mask.apply(hn::Mul(at.load(g), Function::slope(x)), at.first), g);
        at.store(value, in);
      });
    }
  });
}

}  // namespace
}  // namespace vit::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vit::kernels {

HWY_EXPORT(activate_rows);
HWY_EXPORT(activate_rows_backward);

void activate(const Matrix& pre, Activation activation, const Dropout& dropout, const Matrix& out) {
  HWY_DYNAMIC_DISPATCH(activate_rows)(pre, activation, dropout, out);
}

void activate_backward(const Matrix& pre, Activation activation, const Dropout& dropout, const Matrix& grad) {
  HWY_DYNAMIC_DISPATCH(activate_rows_backward)(pre, activation, dropout, grad);
}

}  // namespace vit::kernels
#endif
