#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rows_int8.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vit::kernels::HWY_NAMESPACE {
namespace {

/// Rows per pass, so that one row's horizontal reductions overlap the next one's loads.
constexpr int64_t kRowsAtOnce = 4;

void raise_extents(const Matrix& matrix, const float* centres, float* extents) {
  with_type(matrix.type, [&]<class T>(T) {
    for (int64_t r = 0; r < matrix.rows; ++r) {
      const T* in = matrix.row<T>(r);
      for_each_vector(matrix.cols, [&](auto at) {
        at.store(hn::Max(at.load(extents), hn::AbsDiff(at.load(in), at.load(centres))), extents);
      });
    }
  });
}

template <class T>
HWY_INLINE void quantize_few_inputs(const Matrix& in, const float* scale, const float* shift, const Matrix& moved,
                                    const Matrix& levels, const Matrix& ranges) {
  for (int64_t r = 0; r < in.rows; ++r) {
    const T* from = in.row<T>(r);
    float* to = moved.row(r);
    Vec lowest = zeros();
    Vec highest = splat(1e-20F);
    for_each_vector(in.cols, [&](auto at) {
      const Vec value = hn::MulAdd(at.load(from), at.load(scale), at.load(shift));
      lowest = hn::Min(lowest, value);
      highest = hn::Max(highest, value);
      at.store(value, to);
    });
    // Zero lies exactly on a level. Beside one huge value all the others round to it, and must not share an offset.
    const float low = hn::ReduceMin(Floats(), lowest);
    const float step = (hn::ReduceMax(Floats(), highest) - low) * (1.0F / 254);
    ranges.row(r)[0] = std::floor(low / step) * step;
    ranges.row(r)[1] = step;
  }
  for (int64_t r = 0; r < in.rows; ++r) {
    const float* from = moved.row(r);
    auto* to = levels.row<uint8_t>(r);
    const Vec per_step = splat(1 / ranges.row(r)[1]);
    const Vec offset = hn::Mul(splat(-ranges.row(r)[0]), per_step);
    for_each_vector(in.cols, [&](auto at) { at.store(hn::MulAdd(at.load(from), per_step, offset), to); });
  }
}

void quantize_input_rows(const Matrix& in, const float* scale, const float* shift, const Matrix& levels,
                         const Matrix& ranges) {
  const Buffer moved(Type::f32, kRowsAtOnce, in.cols);
  with_type(in.type, [&]<class T>(T) {
    for (int64_t first = 0; first < in.rows; first += kRowsAtOnce) {
      const Range few{first, std::min(kRowsAtOnce, in.rows - first)};
      quantize_few_inputs<T>(in.slice(few), scale, shift, moved, levels.slice(few), ranges.slice(few));
    }
  });
}

template <class T>
void quantize_weights_of(const Matrix& weight, const float* factors, const float* means, float largest_level,
                         const Matrix& levels, const OutputTerms<float>& terms) {
  for (int64_t r = 0; r < weight.rows; ++r) {
    const T* from = weight.row<T>(r);
    auto* to = levels.row<int8_t>(r);
    Vec largest = splat(1e-20F);
    Vec offset = zeros();
    for_each_vector(weight.cols, [&](auto at) {
      largest = hn::Max(largest, hn::Abs(hn::Mul(at.load(from), at.load(factors))));
      offset = hn::MulAdd(at.load(from), at.load(means), offset);
    });
    terms.scale[r] = hn::ReduceMax(Floats(), largest) / largest_level;
    terms.bias[r] = sum_of(offset);
    const Vec per_step = splat(1 / terms.scale[r]);
    Vec sum = zeros();
    for_each_vector(weight.cols, [&](auto at) {
      const Vec level = hn::Round(hn::Mul(hn::Mul(at.load(from), at.load(factors)), per_step));
      sum = hn::Add(sum, level);
      at.store(level, to);
    });
    terms.sum[r] = sum_of(sum);
  }
}

void quantize_weight_rows(const Matrix& weight, const float* factors, const float* means, float largest_level,
                          const Matrix& levels, const OutputTerms<float>& terms) {
  const auto quantize = weight.type == Type::s8 ? quantize_weights_of<int8_t> : quantize_weights_of<float>;
  quantize(weight, factors, means, largest_level, levels, terms);
}

void dequantize_rows(const Matrix& sums, const Matrix& ranges, const OutputTerms<const float>& terms,
                     const Matrix& out) {
  const float* scale = terms.scale;
  const float* weight_sum = terms.sum;
  const float* bias = terms.bias;
  with_type(out.type, [&]<class T>(T) {
    for (int64_t r = 0; r < sums.rows; ++r) {
      const float* from = sums.row(r);
      T* to = out.row<T>(r);
      const Vec lowest = splat(ranges.row(r)[0]);
      const Vec step = splat(ranges.row(r)[1]);
      for_each_vector(sums.cols, [&](auto at) {
        const Vec product = hn::MulAdd(at.load(from), step, hn::Mul(lowest, at.load(weight_sum)));
        at.store(hn::MulAdd(product, at.load(scale), at.load(bias)), to);
      });
    }
  });
}

}  // namespace
}  // namespace vit::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vit::kernels {

HWY_EXPORT(raise_extents);
HWY_EXPORT(quantize_input_rows);
HWY_EXPORT(quantize_weight_rows);
HWY_EXPORT(dequantize_rows);

void raise_column_extents(const Matrix& matrix, const float* centres, float* extents) {
  HWY_DYNAMIC_DISPATCH(raise_extents)(matrix, centres, extents);
}

void quantize_inputs(const Matrix& in, const float* scale, const float* shift, const Matrix& levels,
                     const Matrix& ranges) {
  HWY_DYNAMIC_DISPATCH(quantize_input_rows)(in, scale, shift, levels, ranges);
}

void quantize_weights(const Matrix& weight, const float* factors, const float* means, float largest_level,
                      const Matrix& levels, const OutputTerms<float>& terms) {
  HWY_DYNAMIC_DISPATCH(quantize_weight_rows)(weight, factors, means, largest_level, levels, terms);
}

void dequantize(const Matrix& sums, const Matrix& ranges, const OutputTerms<const float>& terms, const Matrix& out) {
  HWY_DYNAMIC_DISPATCH(dequantize_rows)(sums, ranges, terms, out);
}

}  // namespace vit::kernels
#endif
