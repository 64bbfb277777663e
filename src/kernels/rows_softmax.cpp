#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rows_softmax.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vit::kernels::HWY_NAMESPACE {
namespace {

/// Rows per pass, so that one row's horizontal reductions overlap the next one's loads.
constexpr int64_t kRowsAtOnce = 8;

template <class T>
HWY_INLINE void softmax_few_rows(const Matrix& scores, float scale, const Matrix& weights) {
  const float factor = scale * std::numbers::log2e_v<float>;
  std::array<float, kRowsAtOnce> per_row{};
  for (int64_t r = 0; r < scores.rows; ++r) {
    const float* in = scores.row(r);
    Vec largest = splat(in[0]);
    for_each_vector(scores.cols, [&](auto at) { largest = hn::Max(largest, at.inside(at.load(in), largest)); });
    per_row[r] = hn::ReduceMax(Floats(), largest);
  }
  for (int64_t r = 0; r < scores.rows; ++r) {
    float* in = scores.row(r);
    const Vec largest = splat(per_row[r]);
    Vec sum = zeros();
    for_each_vector(scores.cols, [&](auto at) {
      const Vec power = power_of_two<T>(hn::Mul(hn::Sub(at.load(in), largest), splat(factor)));
      sum = hn::Add(sum, at.inside(power, zeros()));
      at.store(power, in);
    });
    per_row[r] = 1 / sum_of(sum);
  }
  for (int64_t r = 0; r < scores.rows; ++r) {
    const float* in = scores.row(r);
    T* result = weights.row<T>(r);
    const Vec inverse = splat(per_row[r]);
    for_each_vector(scores.cols, [&](auto at) { at.store(hn::Mul(at.load(in), inverse), result); });
  }
}

void softmax_rows(const Matrix& scores, float scale, const Matrix& weights) {
  with_type(weights.type, [&]<class T>(T) {
    for (int64_t first = 0; first < scores.rows; first += kRowsAtOnce) {
      const Range few{first, std::min(kRowsAtOnce, scores.rows - first)};
      softmax_few_rows<T>(scores.slice(few), scale, weights.slice(few));
    }
  });
}

void softmax_rows_backward(const Matrix& weights, const Matrix& d_weights, float scale, const Matrix& d_scores) {
  with_type(weights.type, [&]<class T>(T) {
    for (int64_t r = 0; r < weights.rows; ++r) {
      const T* p = weights.row<T>(r);
      const float* grad = d_weights.row(r);
      T* result = d_scores.row<T>(r);
      Vec expected = zeros();
      for_each_vector(weights.cols, [&](auto at) { expected = hn::MulAdd(at.load(p), at.load(grad), expected); });
      expected = splat(sum_of(expected) * scale);
      for_each_vector(weights.cols, [&](auto at) {
        at.store(hn::Mul(at.load(p), hn::MulSub(at.load(grad), splat(scale), expected)), result);
      });
    }
  });
}

}  // namespace
}  // namespace vit::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vit::kernels {

HWY_EXPORT(softmax_rows);
HWY_EXPORT(softmax_rows_backward);

void softmax(const Matrix& scores, float scale, const Matrix& weights) {
  HWY_DYNAMIC_DISPATCH(softmax_rows)(scores, scale, weights);
}

void softmax_backward(const Matrix& weights, const Matrix& d_weights, float scale, const Matrix& d_scores) {
  HWY_DYNAMIC_DISPATCH(softmax_rows_backward)(weights, d_weights, scale, d_scores);
}

}  // namespace vit::kernels
#endif
