#include "image/resample.h"
#include "support/matrices.h"

namespace vit::test {
namespace {

using enum kernels::Type;
using KernelLines = OnEachTarget;

INSTANTIATE_TEST_SUITE_P(, KernelLines, OnEachTarget::targets(), OnEachTarget::target_name);

Lines lines_of(const kernels::Matrix& matrix) { return {matrix.row<uint8_t>(0), matrix.stride}; }

TEST_P(KernelLines, MixesAreRoundedAndClampedExactly) {
  constexpr int32_t kOne = 1 << kWeightBits;
  // A copy, a mean that ties, a filter that overshoots both ways, and uneven weights. The nines are past their runs.
  const Taps taps{.most = 3,
                  .first = {5, 0, 3, 1},
                  .count = {1, 2, 3, 3},
                  .weights = {kOne, 9 * kOne, 9 * kOne, kOne / 2, kOne / 2, 9 * kOne, -kOne / 4, 3 * kOne / 2,
                              -kOne / 4, kOne / 7, 2 * kOne / 7, 4 * kOne / 7}};
  for (const int64_t length : {1, 15, 16, 17, 47, 48, 49, 100}) {
    const auto from = uniform(u8, 6, length, 0, 256);
    const GuardedMatrix to(u8, 4, length);
    mix_lines(lines_of(from), taps, length, lines_of(to));
    expect_elements(to, [&](auto line, auto i) {
      const Bounded sum = sum_over(taps.count[line], [&](auto tap) {
        return from(taps.first[line] + tap, i) * taps.weights[line * taps.most + tap];
      });
      return std::clamp(std::floor(sum.value / kOne + 0.5), 0.0, 255.0);
    });
  }
}

TEST_P(KernelLines, TransposingMovesEveryByte) {
  for (const int64_t count : {1, 15, 16, 17, 100}) {
    for (const int64_t length : {1, 15, 16, 17, 100}) {
      const auto from = uniform(u8, count, length, 0, 256);
      const GuardedMatrix to(u8, length, count);
      transpose_lines(lines_of(from), count, length, lines_of(to));
      expect_elements(to, [&](auto r, auto c) { return from(c, r); });
    }
  }
}

}  // namespace
}  // namespace vit::test
