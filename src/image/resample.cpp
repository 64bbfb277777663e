#include "image/resample.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/resample.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace vit::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Sums = hn::ScalableTag<int32_t>;
using Bytes = hn::Rebind<uint8_t, Sums>;

HWY_INLINE auto half() { return hn::Set(Sums(), 1 << (kWeightBits - 1)); }

template <class Sum>
HWY_INLINE auto level_of(Sum sum) {
  return hn::DemoteTo(Bytes(), hn::ShiftRight<kWeightBits>(sum));
}

/// Three vectors at once, which share each weight's load and keep the multipliers busy.
HWY_INLINE void mix_three_vectors(Lines from, const int32_t* weights, int64_t count, uint8_t* to) {
  const size_t lanes = hn::Lanes(Sums());
  auto first = half();
  auto second = half();
  auto third = half();
  for (int64_t tap = 0; tap < count; ++tap) {
    const auto weight = hn::Set(Sums(), weights[tap]);
    const auto load = [&](size_t offset) { return hn::PromoteTo(Sums(), hn::LoadU(Bytes(), from[tap] + offset)); };
    first = hn::MulAdd(load(0), weight, first);
    second = hn::MulAdd(load(lanes), weight, second);
    third = hn::MulAdd(load(2 * lanes), weight, third);
  }
  hn::StoreU(level_of(first), Bytes(), to);
  hn::StoreU(level_of(second), Bytes(), to + lanes);
  hn::StoreU(level_of(third), Bytes(), to + 2 * lanes);
}

HWY_INLINE void mix_few_bytes(Lines from, const int32_t* weights, int64_t count, size_t length, uint8_t* to) {
  auto sum = half();
  for (int64_t tap = 0; tap < count; ++tap)
    sum = hn::MulAdd(hn::PromoteTo(Sums(), hn::LoadN(Bytes(), from[tap], length)), hn::Set(Sums(), weights[tap]), sum);
  hn::StoreN(level_of(sum), Bytes(), to, length);
}

void mix_all_lines(Lines from, const Taps& taps, int64_t length, Lines to) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(Sums()));
  for (int64_t line = 0; line < std::ssize(taps.first); ++line) {
    const int32_t* weights = &taps.weights[line * taps.most];
    const int64_t count = taps.count[line];
    uint8_t* run = from[taps.first[line]];
    int64_t done = 0;
    for (; done + 3 * lanes <= length; done += 3 * lanes)
      mix_three_vectors({run + done, from.stride}, weights, count, to[line] + done);
    for (; done < length; done += lanes)
      mix_few_bytes({run + done, from.stride}, weights, count, std::min(lanes, length - done), to[line] + done);
  }
}

void transpose_bytewise(Lines from, int64_t count, int64_t length, Lines to) {
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; j < length; ++j) to[j][i] = from[i][j];
  }
}

#if HWY_HAVE_SCALABLE || HWY_TARGET == HWY_SCALAR || HWY_TARGET_IS_SVE
HWY_INLINE void transpose_square(Lines from, Lines to) { transpose_bytewise(from, kTransposeSide, kTransposeSide, to); }
#else
/// Interleaving the two halves of the lines turns each byte's 8-bit address by one bit, so four turns swap its halves.
HWY_INLINE void transpose_square(Lines from, Lines to) {
  const hn::Full128<uint8_t> tag;
  using Square = std::array<hn::Vec128<uint8_t>, kTransposeSide>;
  Square lines;
  for (int64_t i = 0; i < kTransposeSide; ++i) lines[i] = hn::LoadU(tag, from[i]);
  for (int turn = 0; turn < 4; ++turn) {
    Square turned;
    for (int64_t i = 0; i < kTransposeSide / 2; ++i) {
      turned[2 * i] = hn::InterleaveLower(tag, lines[i], lines[i + kTransposeSide / 2]);
      turned[2 * i + 1] = hn::InterleaveUpper(tag, lines[i], lines[i + kTransposeSide / 2]);
    }
    lines = turned;
  }
  for (int64_t i = 0; i < kTransposeSide; ++i) hn::StoreU(lines[i], tag, to[i]);
}
#endif

void transpose_all_lines(Lines from, int64_t count, int64_t length, Lines to) {
  if (count < kTransposeSide || length < kTransposeSide) {
    transpose_bytewise(from, count, length, to);
    return;
  }
  // The last square in each direction overlaps the one before it.
  for (int64_t top = 0; top < count; top += kTransposeSide) {
    for (int64_t left = 0; left < length; left += kTransposeSide) {
      const int64_t i = std::min(top, count - kTransposeSide);
      const int64_t j = std::min(left, length - kTransposeSide);
      transpose_square({from[i] + j, from.stride}, {to[j] + i, to.stride});
    }
  }
}

}  // namespace
}  // namespace vit::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vit {

HWY_EXPORT(mix_all_lines);
HWY_EXPORT(transpose_all_lines);

void mix_lines(Lines from, const Taps& taps, int64_t length, Lines to) {
  HWY_DYNAMIC_DISPATCH(mix_all_lines)(from, taps, length, to);
}

void transpose_lines(Lines from, int64_t count, int64_t length, Lines to) {
  HWY_DYNAMIC_DISPATCH(transpose_all_lines)(from, count, length, to);
}

}  // namespace vit
#endif
