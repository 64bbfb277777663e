#include "kernels/outer_products.h"

#include <hwy/cache_control.h>

#include "kernels/cpu.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/outer_products.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vit::kernels::HWY_NAMESPACE {
namespace {

#if HWY_NATIVE_DOT_BF16 && !HWY_HAVE_SCALABLE && HWY_MAX_BYTES == 64

// A block of the result is 8 rows by 2 vectors: 16 sums in registers, fed by 10 loads.
constexpr int64_t kLanes = 16;
constexpr int64_t kBlockRows = 8;
constexpr int64_t kBlockColumns = 2 * kLanes;
constexpr int64_t kChunkRows = 256;  // A panel of b then takes a third of the first-level cache.

bool is_available() { return true; }

/// Interleaves each two rows into 32-bit pairs, as [panels of 16 columns][pairs of rows][16], padded with zeros.
HWY_NOINLINE void pack_pairs(const Matrix& rows, uint32_t* packed, float* column_sums) {
  constexpr int64_t kRowsAhead = 12;  // The hardware does not see short rows with gaps between them coming.
  const int64_t pairs = ceil_div(rows.rows, 2);
  const int64_t stride = rows.stride;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const Bf16* even = rows.row<Bf16>(2 * pair);
    const Bf16* odd = 2 * pair + 1 < rows.rows ? even + rows.stride : nullptr;
    for_each_vector(rows.cols, [&](auto at) {
      hwy::Prefetch(even + (kRowsAhead + at.first / kLanes % 2) * stride + at.first);
      const Vec low = at.load(even);
      const Vec high = odd != nullptr ? at.load(odd) : zeros();
      const auto both = hn::Or(hn::ShiftRight<16>(hn::BitCast(Words(), low)), hn::BitCast(Words(), high));
      hn::Store(both, Words(), packed + at.first * pairs + pair * kLanes);
      if (column_sums != nullptr) at.add_to(hn::Add(low, high), column_sums);
    });
  }
}

/// Walks through the cache lines of a matrix, a few at a time.
class Prefetcher {
 public:
  Prefetcher(const Matrix& matrix, int64_t calls)
      : matrix_(matrix), per_call_(ceil_div(matrix.rows * ceil_div(matrix.cols, kPerLine), calls)) {}

  HWY_INLINE void advance() {
    for (int64_t i = 0; i < per_call_ && row_ < matrix_.rows; ++i) {
      __builtin_prefetch(matrix_.row<Bf16>(row_) + column_, 0, 2);
      column_ += kPerLine;
      if (column_ < matrix_.cols) continue;
      column_ = 0;
      ++row_;
    }
  }

 private:
  static constexpr int64_t kPerLine = 32;
  Matrix matrix_;
  int64_t per_call_;
  int64_t row_ = 0;
  int64_t column_ = 0;
};

/// `c` is one block, or less at an edge. The right half reads the left one's panel again if it has none of its own.
template <class T>
HWY_NOINLINE void multiply_block(const uint32_t* a, const uint32_t* b, int64_t pairs, const Matrix& c,
                                 bool accumulate) {
  const hn::Repartition<Bf16, Floats> halves;
  const uint32_t* b_right = c.cols > kLanes ? b + pairs * kLanes : b;
  for (int64_t r = 0; r < c.rows * 2; ++r) hwy::Prefetch(c.row<T>(r / 2) + r % 2 * kLanes);
  std::array<Vec, 2 * kBlockRows> sums;
  sums.fill(zeros());
  Vec unused = zeros();
  for (int64_t k = 0; k < pairs * kLanes; k += kLanes) {
    const auto left = hn::BitCast(halves, hn::Load(Words(), b + k));
    const auto right = hn::BitCast(halves, hn::Load(Words(), b_right + k));
    HWY_UNROLL(8)
    for (int64_t r = 0; r < kBlockRows; ++r) {
      const auto factor = hn::BitCast(halves, hn::Set(Words(), a[k + r]));
      sums[2 * r] = hn::ReorderWidenMulAccumulate(Floats(), factor, left, sums[2 * r], unused);
      sums[2 * r + 1] = hn::ReorderWidenMulAccumulate(Floats(), factor, right, sums[2 * r + 1], unused);
    }
  }
  const auto finish = [&](auto at, Vec sum, T* row) { at.store(accumulate ? hn::Add(sum, at.load(row)) : sum, row); };
  HWY_UNROLL(16)
  for (int64_t i = 0; i < 2 * kBlockRows; ++i) {
    const int64_t first = i % 2 * kLanes;
    if (i / 2 >= c.rows || first >= c.cols) continue;
    if (first + kLanes <= c.cols) {
      finish(Lanes<true>{first, kLanes}, sums[i], c.row<T>(i / 2));
    } else {
      finish(Lanes<false>{first, static_cast<size_t>(c.cols - first)}, sums[i], c.row<T>(i / 2));
    }
  }
}

void outer_products(const Matrix& a, const Matrix& b, const Matrix& c, bool accumulate, float* column_sums) {
  const int64_t chunk = c.type == Type::f32 ? round_up(ceil_div(a.rows, ceil_div(a.rows, kChunkRows)), 2) : a.rows;
  const Buffer a_pairs(Type::f32, 1, round_up(a.cols, kLanes) * ceil_div(chunk, 2));
  const Buffer b_pairs(Type::f32, 1, round_up(b.cols, kLanes) * ceil_div(chunk, 2));
  const int64_t blocks = ceil_div(c.rows, kBlockRows) * ceil_div(c.cols, kBlockColumns);
  with_type(c.type, [&]<class T>(T) {
    for (int64_t first = 0; first < a.rows; first += chunk) {
      const Range rows{first, std::min(chunk, a.rows - first)};
      const Range next{first + rows.count, std::min(chunk, a.rows - first - rows.count)};
      const int64_t pairs = ceil_div(rows.count, 2);
      pack_pairs(a.slice(rows), a_pairs.row<uint32_t>(0), column_sums);
      pack_pairs(b.slice(rows), b_pairs.row<uint32_t>(0), nullptr);
      Prefetcher next_a(a.slice(next), blocks);
      Prefetcher next_b(b.slice(next), blocks);
      for (int64_t column = 0; column < c.cols; column += kBlockColumns) {
        const Matrix strip = c.columns({column, std::min(kBlockColumns, c.cols - column)});
        for (int64_t row = 0; row < c.rows; row += kBlockRows) {
          next_a.advance();
          next_b.advance();
          multiply_block<T>(a_pairs.row<uint32_t>(0) + row / kLanes * kLanes * pairs + row % kLanes,
                            b_pairs.row<uint32_t>(0) + column * pairs, pairs,
                            strip.slice({row, std::min(kBlockRows, c.rows - row)}), accumulate || first > 0);
        }
      }
    }
  });
}

#else
bool is_available() { return false; }
void outer_products(const Matrix&, const Matrix&, const Matrix&, bool, float*) { HWY_ABORT("no bf16 dot product"); }
#endif

}  // namespace
}  // namespace vit::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vit::kernels {

HWY_EXPORT(is_available);
HWY_EXPORT(outer_products);

bool has_outer_products(Type type) {
  return type == Type::bf16 && !has_matrix_units() && HWY_DYNAMIC_DISPATCH(is_available)();
}

void sum_outer_products(const Matrix& a, const Matrix& b, const Matrix& c, bool accumulate, float* column_sums) {
  HWY_DYNAMIC_DISPATCH(outer_products)(a, b, c, accumulate, column_sums);
}

}  // namespace vit::kernels
#endif
