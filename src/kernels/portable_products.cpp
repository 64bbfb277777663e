#include "kernels/portable_products.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/portable_products.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vit::kernels::HWY_NAMESPACE {
namespace {

/// Twelve sums, three vectors of b and one of a fill the fewest registers that a target has.
constexpr int64_t kRows = 4;
constexpr int64_t kVectors = 3;

/// Lays some of an operand's columns side by side in fp32, with zeros after them.
void copy_columns(const Operand& from, Range columns, const Matrix& to) {
  const Matrix& stored = from.matrix;
  const auto copy_from = [&]<class T>(T) {
    for (int64_t r = 0; r < to.rows; ++r) {
      float* row = to.row(r);
      for (int64_t c = 0; c < columns.count && from.transposed; ++c) row[c] = stored.row<T>(columns.first + c)[r];
      if (!from.transposed) {
        const T* line = stored.row<T>(r) + columns.first;
        for_each_vector(columns.count, [&](auto at) { at.store(at.load(line), row); });
      }
      std::fill(row + columns.count, row + to.cols, 0.0F);
    }
  };
  if (stored.type == Type::u8) {
    copy_from(uint8_t());
  } else if (stored.type == Type::s8) {
    copy_from(int8_t());
  } else {
    copy_from(0.0F);
  }
}

/// `sums` [kRows, strip.cols] gets the product of that many rows of `a`, or its last one again, with the strip.
void multiply_block(const Matrix& a, int64_t first_row, const Matrix& strip, const Matrix& sums) {
  const Floats tag;
  const size_t lanes = hn::Lanes(tag);
  const auto row_of = [&](int64_t i) { return a.row(std::min(first_row + i, a.rows - 1)); };
  const std::array<const float*, kRows> rows{row_of(0), row_of(1), row_of(2), row_of(3)};
  // SVE's vectors have no size, so they cannot be in an array.
  // NOLINTBEGIN(readability-isolate-declaration)
  Vec s00 = zeros(), s01 = s00, s02 = s00, s10 = s00, s11 = s00, s12 = s00;
  Vec s20 = s00, s21 = s00, s22 = s00, s30 = s00, s31 = s00, s32 = s00;
  // NOLINTEND(readability-isolate-declaration)
  for (int64_t k = 0; k < strip.rows; ++k) {
    const Vec left = hn::LoadU(tag, strip.row(k));
    const Vec middle = hn::LoadU(tag, strip.row(k) + lanes);
    const Vec right = hn::LoadU(tag, strip.row(k) + 2 * lanes);
    const auto add = [&](float factor, Vec& first, Vec& second, Vec& third) {
      first = hn::MulAdd(splat(factor), left, first);
      second = hn::MulAdd(splat(factor), middle, second);
      third = hn::MulAdd(splat(factor), right, third);
    };
    add(rows[0][k], s00, s01, s02);
    add(rows[1][k], s10, s11, s12);
    add(rows[2][k], s20, s21, s22);
    add(rows[3][k], s30, s31, s32);
  }
  const auto store = [&](int64_t row, Vec first, Vec second, Vec third) {
    hn::StoreU(first, tag, sums.row(row));
    hn::StoreU(second, tag, sums.row(row) + lanes);
    hn::StoreU(third, tag, sums.row(row) + 2 * lanes);
  };
  store(0, s00, s01, s02);
  store(1, s10, s11, s12);
  store(2, s20, s21, s22);
  store(3, s30, s31, s32);
}

void portable_product(const Operand& a, const Operand& b, const float* bias, const Matrix& c, bool accumulate) {
  const bool is_ready = !a.transposed && a.matrix.type == Type::f32;
  const Buffer converted = is_ready ? Buffer() : Buffer(Type::f32, a.rows(), a.cols());
  if (!is_ready) copy_columns(a, {0, a.cols()}, converted);
  const Buffer strip = Buffer::dense(Type::f32, b.rows(), kVectors * static_cast<int64_t>(hn::Lanes(Floats())));
  const Buffer sums(Type::f32, kRows, strip.cols);
  for (int64_t left = 0; left < c.cols; left += strip.cols) {
    const Range columns{left, std::min(strip.cols, c.cols - left)};
    copy_columns(b, columns, strip);
    for (int64_t row = 0; row < c.rows; ++row) {
      if (row % kRows == 0) multiply_block(is_ready ? a.matrix : converted, row, strip, sums);
      float* out = c.row(row) + left;
      for_each_vector(columns.count, [&](auto at) {
        Vec sum = at.load(sums.row(row % kRows));
        if (bias != nullptr) sum = hn::Add(sum, at.load(bias + left));
        at.store(accumulate ? hn::Add(sum, at.load(out)) : sum, out);
      });
    }
  }
}

}  // namespace
}  // namespace vit::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vit::kernels {

HWY_EXPORT(portable_product);

void multiply_portably(const Operand& a, const Operand& b, const float* bias, const Matrix& c, bool accumulate) {
  HWY_DYNAMIC_DISPATCH(portable_product)(a, b, bias, c, accumulate);
}

}  // namespace vit::kernels
#endif
