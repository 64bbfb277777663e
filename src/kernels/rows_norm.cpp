#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rows_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vit::kernels::HWY_NAMESPACE {
namespace {

/// Rows per pass. A row's statistics are one long chain of dependent steps, so several rows' chains run side by side.
constexpr int64_t kRowsAtOnce = 8;

struct Statistics {
  std::array<float, kRowsAtOnce> mean;
  std::array<float, kRowsAtOnce> inverse_deviation;
};

HWY_INLINE Statistics statistics_of(const Matrix& x, float eps) {
  Statistics result{};
  const float share = 1 / static_cast<float>(x.cols);
  for (int64_t r = 0; r < x.rows; ++r) {
    const float* in = x.row(r);
    // One pass is exact enough if it measures from near the mean, which the first few elements give.
    const size_t few = std::min<size_t>(hn::Lanes(Floats()), x.cols);
    const float origin = sum_of(Lanes<false>{0, few}.load(in)) / static_cast<float>(few);
    Vec sum = zeros();
    Vec squares = zeros();
    for_each_vector(x.cols, [&](auto at) {
      const Vec offset = at.inside(hn::Sub(at.load(in), splat(origin)), zeros());
      sum = hn::Add(sum, offset);
      squares = hn::MulAdd(offset, offset, squares);
    });
    const float drift = sum_of(sum) * share;
    result.mean[r] = origin + drift;
    result.inverse_deviation[r] = 1 / std::sqrt(std::max(sum_of(squares) * share - drift * drift, 0.0F) + eps);
  }
  return result;
}

/// Calls body(row, mean, inverse deviation).
template <class Body>
HWY_INLINE void for_each_normed_row(const Matrix& x, float eps, const Body& body) {
  for (int64_t first = 0; first < x.rows; first += kRowsAtOnce) {
    const int64_t count = std::min(kRowsAtOnce, x.rows - first);
    const Statistics statistics = statistics_of(x.slice({first, count}), eps);
    for (int64_t r = 0; r < count; ++r) {
      body(first + r, splat(statistics.mean[r]), splat(statistics.inverse_deviation[r]));
    }
  }
}

void norm_rows(const Matrix& x, const Norm& norm, const Matrix& out) {
  const float* weight = norm.weight.value;
  const float* bias = norm.bias.value;
  with_type(out.type, [&]<class T>(T) {
    for_each_normed_row(x, norm.eps, [&](int64_t r, Vec mean, Vec inverse) {
      const float* in = x.row(r);
      T* result = out.row<T>(r);
      const float* later = x.row(r + kRowsAtOnce);
      for_each_vector(x.cols, [&](auto at) {
        at.prefetch(later);
        const Vec unit = hn::Mul(hn::Sub(at.load(in), mean), inverse);
        at.store(hn::MulAdd(unit, at.load(weight), at.load(bias)), result);
      });
    });
  });
}

void unit_rows(const Matrix& x, float eps, const Matrix& units, float* inverse_deviations) {
  with_type(units.type, [&]<class T>(T) {
    for_each_normed_row(x, eps, [&](int64_t r, Vec mean, Vec inverse) {
      const float* in = x.row(r);
      const float* later = x.row(r + kRowsAtOnce);
      T* result = units.row<T>(r);
      inverse_deviations[r] = hn::GetLane(inverse);
      for_each_vector(x.cols, [&](auto at) {
        at.prefetch(later);
        at.store(hn::Mul(hn::Sub(at.load(in), mean), inverse), result);
      });
    });
  });
}

void unit_rows_backward(const Matrix& units, const float* inverse_deviations, const Matrix& d_units, const Matrix& dx) {
  with_type(units.type, [&]<class T>(T) {
    for (int64_t r = 0; r < units.rows; ++r) {
      const T* unit = units.row<T>(r);
      const float* grad = d_units.row(r);
      const float* later = dx.row(r + kRowsAtOnce / 2);
      float* result = dx.row(r);
      Vec plain = zeros();
      Vec along = zeros();
      for_each_vector(units.cols, [&](auto at) {
        at.prefetch(later);
        plain = hn::Add(plain, at.load(grad));
        along = hn::MulAdd(at.load(grad), at.load(unit), along);
      });
      const Vec inverse = splat(inverse_deviations[r]);
      const float share = inverse_deviations[r] / static_cast<float>(units.cols);
      plain = splat(sum_of(plain) * share);
      along = splat(sum_of(along) * share);
      for_each_vector(units.cols, [&](auto at) {
        at.store(hn::NegMulAdd(at.load(unit), along, hn::MulSub(at.load(grad), inverse, plain)), result);
      });
    }
  });
}

void norm_rows_backward(const Matrix& x, const Norm& norm, const Matrix& d_out, const Matrix& d_residual,
                        const Matrix& dx, const Matrix& sums) {
  const float* weight = norm.weight.value;
  float* d_weight = sums.row(0);
  float* d_bias = sums.row(1);
  const float share = 1 / static_cast<float>(x.cols);
  for_each_normed_row(x, norm.eps, [&](int64_t r, Vec mean, Vec inverse) {
    const float* in = x.row(r);
    const float* grad = d_out.row(r);
    const float* later = x.row(r + kRowsAtOnce);
    const float* later_result = dx.row(r + kRowsAtOnce / 2);
    Vec plain = zeros();
    Vec along = zeros();
    for_each_vector(x.cols, [&](auto at) {
      at.prefetch(later);
      at.prefetch(later_result);
      const Vec unit = hn::Mul(hn::Sub(at.load(in), mean), inverse);
      const Vec g = at.load(grad);
      const Vec d_unit = hn::Mul(g, at.load(weight));
      plain = hn::Add(plain, d_unit);
      along = hn::MulAdd(d_unit, unit, along);
      at.store(hn::MulAdd(g, unit, at.load(d_weight)), d_weight);
      at.add_to(g, d_bias);
    });
    plain = splat(sum_of(plain) * share);
    along = splat(sum_of(along) * share);
    const float* carried = d_residual ? d_residual.row(r) : nullptr;
    float* result = dx.row(r);
    for_each_vector(x.cols, [&](auto at) {
      const Vec unit = hn::Mul(hn::Sub(at.load(in), mean), inverse);
      const Vec d_unit = hn::NegMulAdd(unit, along, hn::MulSub(at.load(grad), at.load(weight), plain));
      at.store(hn::MulAdd(d_unit, inverse, carried != nullptr ? at.load(carried) : zeros()), result);
    });
  });
}

}  // namespace
}  // namespace vit::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vit::kernels {

HWY_EXPORT(norm_rows);
HWY_EXPORT(norm_rows_backward);
HWY_EXPORT(unit_rows);
HWY_EXPORT(unit_rows_backward);

void standardize(const Matrix& x, float eps, const Matrix& units, float* inverse_deviations) {
  HWY_DYNAMIC_DISPATCH(unit_rows)(x, eps, units, inverse_deviations);
}

void standardize_backward(const Matrix& units, const float* inverse_deviations, const Matrix& d_units,
                          const Matrix& dx) {
  HWY_DYNAMIC_DISPATCH(unit_rows_backward)(units, inverse_deviations, d_units, dx);
}

void layer_norm(const Matrix& x, const Norm& norm, const Matrix& out) { HWY_DYNAMIC_DISPATCH(norm_rows)(x, norm, out); }

void layer_norm_backward(const Matrix& x, const Norm& norm, const Matrix& d_out, const Matrix& d_residual,
                         const Matrix& dx, const Matrix& sums) {
  HWY_DYNAMIC_DISPATCH(norm_rows_backward)(x, norm, d_out, d_residual, dx, sums);
}

}  // namespace vit::kernels
#endif
