#pragma once

#include <cstdint>
#include <vector>

// The vector loops behind resize(), over lines of bytes.

namespace vit {

/// Weights are fixed-point numbers with this many bits after the point, as in Pillow.
constexpr int kWeightBits = 22;

/// How each line of a result mixes a run of the source's lines.
struct Taps {
  int64_t most = 0;            ///< The longest run.
  std::vector<int32_t> first;  ///< For each line of the result, as is the next.
  std::vector<int32_t> count;
  std::vector<int32_t> weights;  ///< [lines, most]
};

/// Lines of bytes, `stride` apart.
struct Lines {
  uint8_t* data = nullptr;
  int64_t stride = 0;

  uint8_t* operator[](int64_t index) const { return data + index * stride; }
};

/// to[i] = the sum of `from`'s lines under the taps of i, rounded and clamped, over `length` bytes.
void mix_lines(Lines from, const Taps& taps, int64_t length, Lines to);

/// Transposing is quickest in squares of this side.
constexpr int64_t kTransposeSide = 16;

/// to[j][i] = from[i][j], for `count` lines of `length` bytes.
void transpose_lines(Lines from, int64_t count, int64_t length, Lines to);

}  // namespace vit
