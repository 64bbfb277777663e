#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rows_linear.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vit::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE Vec row_scale_of(const Branch& branch, int64_t row) {
  return splat(branch.row_scale != nullptr ? branch.row_scale[row] : 1);
}

void add_branch_rows(const Matrix& x, const Matrix& value, const Branch& branch, const Matrix& y) {
  const float* layer_scale = branch.layer_scale.value;
  for (int64_t r = 0; r < y.rows; ++r) {
    const float* stream = x ? x.row(r) : nullptr;
    const float* in = value.row(r);
    float* result = y.row(r);
    const RowMask mask(branch.dropout, r);
    const Vec row_scale = row_scale_of(branch, r);
    for_each_vector(y.cols, [&](auto at) {
      Vec v = mask.apply(at.load(in), at.first);
      if (layer_scale != nullptr) v = hn::Mul(v, at.load(layer_scale));
      at.store(hn::MulAdd(v, row_scale, stream != nullptr ? at.load(stream) : zeros()), result);
    });
  }
}

void add_branch_rows_backward(const Matrix& dy, const Matrix& value, const Branch& branch, const Matrix& d_value,
                              const Matrix& sums) {
  const float* layer_scale = branch.layer_scale.value;
  float* d_layer_scale = sums.row(0);
  with_type(d_value.type, [&]<class T>(T) {
    for (int64_t r = 0; r < dy.rows; ++r) {
      const float* grad = dy.row(r);
      const float* in = layer_scale != nullptr ? value.row(r) : nullptr;
      T* result = d_value.row<T>(r);
      const RowMask mask(branch.dropout, r);
      const Vec row_scale = row_scale_of(branch, r);
      for_each_vector(dy.cols, [&](auto at) {
        Vec g = mask.apply(hn::Mul(at.load(grad), row_scale), at.first);
        if (layer_scale != nullptr) {
          at.add_to(hn::Mul(g, at.load(in)), d_layer_scale);
          g = hn::Mul(g, at.load(layer_scale));
        }
        at.store(g, result);
      });
    }
  });
}

void copy_rows(const Matrix& in, const Matrix& out, const Dropout& dropout) {
  with_type(in.type, [&]<class From>(From) {
    with_type(out.type, [&]<class To>(To) {
      for (int64_t r = 0; r < in.rows; ++r) {
        const From* from = in.row<From>(r);
        To* to = out.row<To>(r);
        const RowMask mask(dropout, r);
        for_each_vector(in.cols, [&](auto at) { at.store(mask.apply(at.load(from), at.first), to); });
      }
    });
  });
}

void sum_columns(const Matrix& matrix, float* sums) {
  with_type(matrix.type, [&]<class T>(T) {
    const int64_t stride = matrix.stride;
    int64_t r = 0;
    for (; r + 4 <= matrix.rows; r += 4) {
      const T* in = matrix.row<T>(r);
      for_each_vector(matrix.cols, [&](auto at) {
        const Vec upper = hn::Add(at.load(in), at.load(in + stride));
        at.add_to(hn::Add(upper, hn::Add(at.load(in + 2 * stride), at.load(in + 3 * stride))), sums);
      });
    }
    for (; r < matrix.rows; ++r) {
      const T* in = matrix.row<T>(r);
      for_each_vector(matrix.cols, [&](auto at) { at.add_to(at.load(in), sums); });
    }
  });
}

void sum_rows(const Matrix& matrix, float* sums) {
  with_type(matrix.type, [&]<class T>(T) {
    for (int64_t r = 0; r < matrix.rows; ++r) {
      const T* in = matrix.row<T>(r);
      Vec sum = zeros();
      for_each_vector(matrix.cols, [&](auto at) { sum = hn::Add(sum, at.load(in)); });
      sums[r] = sum_of(sum);
    }
  });
}

void adam_elements(const AdamStep& given, int64_t count, float* weight, float* grad, float* first, float* second) {
  const AdamStep step = given;  // A copy, which the stores cannot alias.
  for_each_vector(count, [&](auto at) {
    const Vec g = at.load(grad);
    const Vec mean = hn::MulAdd(at.load(first), splat(step.beta1), hn::Mul(g, splat(1 - step.beta1)));
    const Vec square = hn::MulAdd(at.load(second), splat(step.beta2), hn::Mul(hn::Mul(g, g), splat(1 - step.beta2)));
    const Vec spread = hn::MulAdd(hn::Sqrt(square), splat(step.second_correction), splat(step.eps));
    at.store(hn::NegMulAdd(splat(step.rate), hn::Div(mean, spread), hn::Mul(at.load(weight), splat(step.shrink))),
             weight);
    at.store(mean, first);
    at.store(square, second);
    at.store(zeros(), grad);
  });
}

void normalize_rows(const Matrix& pixels, const float* scale, const float* shift, const Matrix& out) {
  with_type(out.type, [&]<class T>(T) {
    for (int64_t r = 0; r < pixels.rows; ++r) {
      const uint8_t* in = pixels.row<uint8_t>(r);
      T* result = out.row<T>(r);
      for_each_vector(pixels.cols,
                      [&](auto at) { at.store(hn::MulAdd(at.load(in), at.load(scale), at.load(shift)), result); });
    }
  });
}

}  // namespace
}  // namespace vit::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vit::kernels {

HWY_EXPORT(add_branch_rows);
HWY_EXPORT(add_branch_rows_backward);
HWY_EXPORT(copy_rows);
HWY_EXPORT(sum_columns);
HWY_EXPORT(sum_rows);
HWY_EXPORT(normalize_rows);
HWY_EXPORT(adam_elements);

void add_branch(const Matrix& x, const Matrix& value, const Branch& branch, const Matrix& y) {
  HWY_DYNAMIC_DISPATCH(add_branch_rows)(x, value, branch, y);
}

void add_branch_backward(const Matrix& dy, const Matrix& value, const Branch& branch, const Matrix& d_value,
                         const Matrix& sums) {
  HWY_DYNAMIC_DISPATCH(add_branch_rows_backward)(dy, value, branch, d_value, sums);
}

void copy(const Matrix& in, const Matrix& out, const Dropout& dropout) {
  HWY_DYNAMIC_DISPATCH(copy_rows)(in, out, dropout);
}

void add_column_sums(const Matrix& matrix, float* sums) { HWY_DYNAMIC_DISPATCH(sum_columns)(matrix, sums); }

void row_sums(const Matrix& matrix, float* sums) { HWY_DYNAMIC_DISPATCH(sum_rows)(matrix, sums); }

void adam_update(const AdamStep& step, int64_t count, float* weight, float* grad, float* first, float* second) {
  HWY_DYNAMIC_DISPATCH(adam_elements)(step, count, weight, grad, first, second);
}

void normalize_pixels(const Matrix& pixels, const float* scale, const float* shift, const Matrix& out) {
  HWY_DYNAMIC_DISPATCH(normalize_rows)(pixels, scale, shift, out);
}

}  // namespace vit::kernels
#endif
