// Prints the best rate, in GFLOP/s, of matrix products that never leave each core's cache: measure_peak THREADS

#include <fmt/format.h>

#include <cstring>

#include "base/stopwatch.h"
#include "base/text.h"
#include "kernels/cpu.h"
#include "kernels/matmul.h"

namespace {

using vit::kernels::Buffer;
using vit::kernels::Type;

Buffer zeros(Type type, int64_t rows, int64_t cols) {
  Buffer buffer(type, rows, cols);
  std::memset(buffer.data, 0, rows * buffer.stride * size_of(type));
  return buffer;
}

double peak(Type input, Type weights) {
  constexpr int64_t kRows = 96;
  constexpr int64_t kDepth = 384;
  constexpr int64_t kColumns = 192;
  constexpr int64_t kRepeats = 2000;
  double best = 0;
  for (int trial = 0; trial < 8; ++trial) {
    const vit::Stopwatch watch;
    vit::parallel_for(vit::thread_count(), [&](int64_t) {
      const Buffer in = zeros(input, kRows, kDepth);
      const Buffer out(Type::f32, kRows, kColumns);
      vit::kernels::PackedMatrix packed;
      packed.pack(zeros(weights, kDepth, kColumns), weights);
      for (int64_t i = 0; i < kRepeats; ++i) packed.multiply(in, nullptr, out);
    });
    best = std::max(best, 2e-9 * kRows * kDepth * kColumns * kRepeats * vit::thread_count() / watch.seconds());
  }
  return best;
}

}  // namespace

int main(int argc, char** argv) try {
  const vit::ThreadLimit limit(argc > 1 ? static_cast<int>(vit::parse_integer(argv[1]).value_or(1)) : 0);
  fmt::println(R"({{"fp32": {:.0f}, "bf16": {:.0f}, "int8": {:.0f}}})", peak(Type::f32, Type::f32),
               vit::kernels::has_native_bf16() ? peak(Type::bf16, Type::bf16) : 0, peak(Type::u8, Type::s8));
  return 0;
} catch (const std::exception& error) {
  return std::fputs(error.what(), stderr) >= 0 ? 1 : 2;
}
