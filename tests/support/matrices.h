#pragma once

#include <gmock/gmock.h>
#include <hwy/base.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <source_location>
#include <vector>

#include "base/random.h"
#include "kernels/cpu.h"
#include "kernels/rows.h"

// For testing a kernel alone: matrices that notice stray writes, and scalar references that carry their own tolerance.

namespace vit::test {

/// The relative error of one rounding, to 24 and to 8 significant bits.
constexpr double kF32Rounding = 0x1p-24;
constexpr double kBf16Rounding = 0x1p-8;

constexpr int kMostThreads = 16;

/// A result in double precision, and how far fp32 arithmetic may stray from it. Each operation passes its operands'
/// errors on and adds one rounding, so a tolerance follows from the formula.
struct Bounded {
  Bounded(double exact = 0, double bound = 0) : value(exact), error(bound) {}  // NOLINT(google-explicit-constructor)
  double value;
  double error;

  static Bounded rounded(double exact, double bound) { return {exact, bound + kF32Rounding * std::abs(exact)}; }

  friend Bounded operator+(Bounded a, Bounded b) { return rounded(a.value + b.value, a.error + b.error); }
  friend Bounded operator-(Bounded a, Bounded b) { return rounded(a.value - b.value, a.error + b.error); }
  friend Bounded operator*(Bounded a, Bounded b) {
    return rounded(a.value * b.value, std::abs(a.value) * b.error + (std::abs(b.value) + b.error) * a.error);
  }
  friend Bounded operator/(Bounded a, Bounded b) {
    return rounded(a.value / b.value, (a.error + std::abs(a.value / b.value) * b.error) / std::abs(b.value));
  }
  Bounded root() const { return rounded(std::sqrt(value), error / (2 * std::sqrt(value))); }
};

/// term(0) + ... + term(count - 1). In whatever order they are added, no term is rounded more than `count` times.
template <class Term>
Bounded sum_over(int64_t count, const Term& term) {
  Bounded sum;
  for (int64_t i = 0; i < count; ++i) {
    const Bounded each = term(i);
    sum.value += each.value;
    sum.error += each.error + static_cast<double>(count) * kF32Rounding * std::abs(each.value);
  }
  return sum;
}

template <class Term>
Bounded mean_over(int64_t count, const Term& term) {
  return sum_over(count, term) * (Bounded(1) / static_cast<double>(count));
}

/// A matrix of reference results.
class BoundedMatrix {
 public:
  template <class Element>
  BoundedMatrix(int64_t row_count, int64_t col_count, const Element& element) : rows(row_count), cols(col_count) {
    for (int64_t i = 0; i < rows * cols; ++i) elements_.emplace_back(element(i / cols, i % cols));
  }
  Bounded operator()(int64_t r, int64_t c) const { return elements_[r * cols + c]; }

  int64_t rows;
  int64_t cols;

 private:
  std::vector<Bounded> elements_;
};

/// A matrix with filler around its rows. The filler is a large number, so reading it spoils a result; writing to it
/// fails the test when the matrix goes. Elements start as filler too.
class GuardedMatrix : public kernels::Matrix {
 public:
  using enum kernels::Type;

  GuardedMatrix(kernels::Type element, int64_t row_count, int64_t col_count, int64_t gap = 3)
      : Matrix{nullptr, element, row_count, col_count, col_count + gap},
        bytes_(rows * stride * size_of(type) + 2 * kMargin, kFiller) {
    data = &bytes_[kMargin];
  }
  GuardedMatrix(const GuardedMatrix& other) : Matrix(other), bytes_(other.bytes_) { data = &bytes_[kMargin]; }
  GuardedMatrix& operator=(const GuardedMatrix&) = delete;
  ~GuardedMatrix() {
    for (int64_t r = 0; r < rows; ++r)
      std::memset(slice({r, 1}).data, kFiller, static_cast<size_t>(cols * size_of(type)));
    EXPECT_EQ(std::ranges::count(bytes_, kFiller), std::ssize(bytes_))
        << "a write outside the rows of a matrix of [" << rows << ", " << cols << "]";
  }

  /// A copy for a kernel to overwrite.
  GuardedMatrix clone() const { return *this; }

  Bounded operator()(int64_t r, int64_t c) const {
    if (type == f32) return row(r)[c];
    if (type == bf16) return hwy::F32FromBF16(row<hwy::bfloat16_t>(r)[c]);
    return type == u8 ? row<uint8_t>(r)[c] : row<int8_t>(r)[c];
  }

  /// Not for s8, which kernels only write.
  void set(int64_t r, int64_t c, double value) const {
    if (type == f32) row(r)[c] = static_cast<float>(value);
    if (type == bf16) row<hwy::bfloat16_t>(r)[c] = hwy::BF16FromF32(static_cast<float>(value));
    if (type == u8) row<uint8_t>(r)[c] = static_cast<uint8_t>(value);
  }

 private:
  static constexpr int64_t kMargin = 64;  // The widest vector.
  static constexpr uint8_t kFiller = 0x47;
  std::vector<uint8_t> bytes_;
};

inline GuardedMatrix uniform_matrix(Random& random, kernels::Type type, int64_t rows, int64_t cols, double low = -1,
                                    double high = 1, int64_t gap = 3) {
  const GuardedMatrix matrix(type, rows, cols, gap);
  for (int64_t i = 0; i < rows * cols; ++i) matrix.set(i / cols, i % cols, random.uniform(low, high));
  return matrix;
}

/// Each element must be within the error of expected(row, column), and for bf16 one rounding more.
template <class Expected>
void expect_elements(const GuardedMatrix& actual, const Expected& expected,
                     std::source_location caller = std::source_location::current()) {
  const double stored = actual.type == kernels::Type::bf16 ? kBf16Rounding : 0;
  for (int64_t r = 0; r < actual.rows; ++r) {
    for (int64_t c = 0; c < actual.cols; ++c) {
      const Bounded wanted = expected(r, c);
      const double tolerance = wanted.error + stored * (std::abs(wanted.value) + wanted.error);
      if (std::isfinite(tolerance) && std::abs(actual(r, c).value - wanted.value) <= tolerance) continue;
      ADD_FAILURE_AT(caller.file_name(), static_cast<int>(caller.line()))
          << "element (" << r << ", " << c << ") of [" << actual.rows << ", " << actual.cols << "] is "
          << actual(r, c).value << ", not within " << tolerance << " of " << wanted.value;
      return;
    }
  }
}

/// A dropout mask, as the factor on each element.
class DropoutMask {
 public:
  DropoutMask(Random& random, int64_t rows, float rate = 0.25F) : rate_(rate), keys_(rows) {
    for (uint32_t& key : keys_) key = static_cast<uint32_t>(random.bits());
  }
  kernels::Dropout dropout() const { return {rate_, keys_.data()}; }

  Bounded operator()(int64_t r, int64_t c) const {
    uint32_t bits = keys_[r] + static_cast<uint32_t>(c);
    bits = (bits ^ (bits >> 16)) * 0x85ebca6bU;
    bits = (bits ^ (bits >> 13)) * 0xc2b2ae35U;
    return bits * 0x1p-32 < rate_ ? Bounded(0) : 1 / (Bounded(1) - rate_);
  }

 private:
  float rate_;
  std::vector<uint32_t> keys_;
};

inline double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

struct Standardized {
  BoundedMatrix units;
  BoundedMatrix inverse_deviations;  ///< One column.
};

template <class Rows>
Standardized standardized(const Rows& x, float eps) {
  const BoundedMatrix means(x.rows, 1,
                            [&](auto r, auto) { return mean_over(x.cols, [&](auto c) { return x(r, c); }); });
  const auto centred = [&](int64_t r, int64_t c) { return x(r, c) - means(r, 0); };
  const BoundedMatrix inverses(x.rows, 1, [&](auto r, auto) {
    return 1 / (mean_over(x.cols, [&](auto c) { return centred(r, c) * centred(r, c); }) + eps).root();
  });
  return {{x.rows, x.cols, [&](auto r, auto c) { return centred(r, c) * inverses(r, 0); }}, inverses};
}

/// The types that oneDNN multiplies on this processor.
inline std::vector<kernels::Type> product_types() {
  if (kernels::has_native_bf16()) return {kernels::Type::f32, kernels::Type::bf16};
  return {kernels::Type::f32};
}

inline const char* type_name(kernels::Type type) { return type == kernels::Type::bf16 ? "bf16" : "fp32"; }

/// A test that runs once on each of Highway's targets.
class OnEachTarget : public testing::TestWithParam<int64_t> {
 public:
  static auto targets() {
    kernels::follow_isa_limit();
    const auto all = hwy::SupportedAndGeneratedTargets();
    hwy::SetSupportedTargetsForTest(0);  // Listing them chose the best one, whatever the limit.
    return testing::ValuesIn(all);
  }
  static std::string target_name(const testing::TestParamInfo<int64_t>& target) {
    return hwy::TargetName(target.param);
  }

 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  GuardedMatrix uniform(kernels::Type type, int64_t rows, int64_t cols, double low = -1, double high = 1) {
    return uniform_matrix(random, type, rows, cols, low, high);
  }

  Random random{1};
};

}  // namespace vit::test
