#include "kernels/linear.h"
#include "kernels/outer_products.h"
#include "kernels/portable_products.h"
#include "kernels/quantized.h"
#include "support/matrices.h"

namespace vit::test {
namespace {

using namespace kernels;
using enum Type;
using KernelProducts = OnEachTarget;

INSTANTIATE_TEST_SUITE_P(, KernelProducts, OnEachTarget::targets(), OnEachTarget::target_name);

/// Of a product [rows, depth] [depth, cols].
struct Sides {
  int64_t rows;
  int64_t depth;
  int64_t cols;
};

/// start + a(0) b(0) + ... + a(depth - 1) b(depth - 1). Products of bf16 are summed in fp32 too.
Bounded dot(Bounded start, int64_t depth, const auto& a, const auto& b) {
  return sum_over(depth + 1, [&](auto i) { return i < depth ? a(i) * b(i) : start; });
}

/// earlier + a^T b.
BoundedMatrix outer_products(const auto& earlier, const GuardedMatrix& a, const GuardedMatrix& b) {
  return {a.cols, b.cols, [&](auto r, auto c) {
            return dot(earlier(r, c), a.rows, [&](auto i) { return a(i, r); }, [&](auto i) { return b(i, c); });
          }};
}

BoundedMatrix column_sums(const GuardedMatrix& earlier, const GuardedMatrix& a) {
  return {1, a.cols, [&](auto, auto c) {
            return dot(earlier(0, c), a.rows, [&](auto i) { return a(i, c); }, [](auto) { return 1; });
          }};
}

/// in weight^T, plus the bias if there is one.
BoundedMatrix linear(const GuardedMatrix& in, const GuardedMatrix& weight, const float* bias) {
  return {in.rows, weight.rows, [&](auto r, auto c) {
            return dot(
                bias != nullptr ? bias[c] : 0, in.cols, [&](auto i) { return in(r, i); },
                [&](auto i) { return weight(c, i); });
          }};
}

/// Random matrices side by side, as attention's heads are. Each is [rows, cols] once it is turned as `turned` says.
struct Stack {
  Stack(Random& random, Type type, int64_t count, int64_t rows, int64_t cols, bool turned)
      : step(turned ? rows : cols),
        all(uniform_matrix(random, type, turned ? cols : rows, count * step)),
        operand(stacked(all.columns({0, step}), count, step)) {
    if (turned) operand = transposed(operand);
  }
  Bounded operator()(int64_t index, int64_t r, int64_t c) const {
    return operand.transposed ? all(c, index * step + r) : all(r, index * step + c);
  }

  int64_t step;
  GuardedMatrix all;
  Operand operand;
};

void check_products(Random& random, Type type, Sides sides, int64_t count, bool turn_a, bool turn_b) {
  SCOPED_TRACE(testing::Message() << type_name(type) << ", " << count << " stacked, turned " << turn_a << turn_b);
  const Stack a(random, type, count, sides.rows, sides.depth, turn_a);
  const Stack b(random, type, count, sides.depth, sides.cols, turn_b);
  const auto element = [&](Bounded start, int64_t r, int64_t c) {
    return dot(
        start, sides.depth, [&](auto i) { return a(c / sides.cols, r, i); },
        [&](auto i) { return b(c / sides.cols, i, c % sides.cols); });
  };
  const Stack product(random, type, count, sides.rows, sides.cols, false);
  multiply(a.operand, b.operand, product.operand);
  expect_elements(product.all, [&](auto r, auto c) { return element(0, r, c); });

  const Stack sum(random, f32, count, sides.rows, sides.cols, false);
  const auto earlier = sum.all.clone();
  multiply_add(a.operand, b.operand, sum.operand);
  expect_elements(sum.all, [&](auto r, auto c) { return element(earlier(r, c), r, c); });
}

TEST_P(KernelProducts, ThePortableOnesAgree) {
  for (const Sides sides : {Sides{1, 1, 1}, {5, 17, 15}, {17, 33, 70}}) {
    for (const int turns : {0, 1, 2, 3}) {
      const Stack a(random, f32, 1, sides.rows, sides.depth, turns / 2 == 1);
      const Stack b(random, f32, 1, sides.depth, sides.cols, turns % 2 == 1);
      const auto bias = uniform(f32, 1, sides.cols);
      const auto sum = uniform(f32, sides.rows, sides.cols);
      const auto earlier = sum.clone();
      multiply_portably(a.operand, b.operand, bias.row(0), sum, /*accumulate=*/true);
      expect_elements(sum, [&](auto r, auto c) {
        return earlier(r, c) +
               dot(bias(0, c), sides.depth, [&](auto i) { return a(0, r, i); }, [&](auto i) { return b(0, i, c); });
      });
    }
  }
}

TEST_P(KernelProducts, OperandsMayBeTransposedAndStacked) {
  for (const Type type : product_types()) {
    for (const Sides sides : {Sides{1, 1, 1}, {1, 17, 15}, {15, 1, 16}, {16, 15, 1}, {17, 33, 70}}) {
      for (const int64_t count : {1, 3}) {
        for (const int turns : {0, 1, 2, 3}) check_products(random, type, sides, count, turns / 2 == 1, turns % 2 == 1);
      }
    }
  }
}

TEST_P(KernelProducts, OuterProductsAreSummedOverAllRows) {
  if (!has_outer_products(bf16)) GTEST_SKIP() << "this target has no bf16 dot product";
  // Blocks are 8 by 32, and rows go in pairs and in chunks of 256.
  for (const Sides sides : {Sides{1, 1, 1}, {8, 2, 32}, {15, 7, 16}, {17, 256, 17}, {9, 515, 33}, {100, 9, 100}}) {
    const auto a = uniform(bf16, sides.depth, sides.rows);
    const auto b = uniform(bf16, sides.depth, sides.cols);
    for (const Type type : {f32, bf16}) {
      const GuardedMatrix c(type, sides.rows, sides.cols);
      sum_outer_products(a, b, c, false);
      expect_elements(c, outer_products([](auto, auto) { return 0; }, a, b));
    }
    const auto c = uniform(f32, sides.rows, sides.cols);
    const auto sums = uniform(f32, 1, sides.rows);
    const auto expected = outer_products(c, a, b);
    const auto expected_sums = column_sums(sums, a);
    sum_outer_products(a, b, c, true, sums.row(0));
    expect_elements(c, expected);
    expect_elements(sums, expected_sums);
  }
}

void at_each_thread_count(const std::function<void()>& check) {
  for (int threads = 1; threads <= kMostThreads; ++threads) {
    SCOPED_TRACE(testing::Message() << threads << " threads");
    const ThreadLimit limit(threads);
    check();
  }
}

TEST_P(KernelProducts, PackedWeightsMultiplyOnAnyThreads) {
  for (const Type type : product_types()) {
    SCOPED_TRACE(type_name(type));
    // Cut into panels alone, into bands alone, and into both.
    for (const Sides sides : {Sides{1, 17, 1000}, {100, 17, 15}, {35, 17, 200}}) {
      const auto in = uniform(type, sides.rows, sides.depth);
      const auto bias = uniform(f32, 1, sides.cols);
      const auto weight = uniform(bf16, sides.cols, sides.depth);  // So that packing rounds nothing.
      const GuardedMatrix by_outputs(f32, sides.cols, sides.depth);
      const GuardedMatrix by_inputs(f32, sides.depth, sides.cols);
      for (int64_t r = 0; r < weight.rows; ++r) {
        for (int64_t c = 0; c < weight.cols; ++c) {
          by_outputs.set(r, c, weight(r, c).value);
          by_inputs.set(c, r, weight(r, c).value);
        }
      }
      const auto with_bias = linear(in, weight, bias.row(0));
      const auto without_bias = linear(in, weight, nullptr);
      PackedWeights packed;
      at_each_thread_count([&] {
        const GuardedMatrix forward(type, sides.rows, sides.cols);
        packed.pack(transposed(by_outputs), type);
        packed.multiply(in, bias.row(0), forward);
        expect_elements(forward, with_bias);

        const GuardedMatrix backward(f32, sides.rows, sides.cols);
        packed.pack(by_inputs, type);
        packed.multiply(in, nullptr, backward);
        expect_elements(backward, without_bias);
      });
    }
  }
}

TEST_P(KernelProducts, GradientsAreAddedOnceOnAnyThreads) {
  for (const Type type : product_types()) {
    SCOPED_TRACE(type_name(type));
    // One tile, many tiles, and more tokens than one chunk holds.
    for (const Sides sides : {Sides{1, 1, 1}, {70, 9, 200}, {193, 451, 1}}) {
      const auto in = uniform(type, sides.depth, sides.cols);
      const auto d_out = uniform(type, sides.depth, sides.rows);
      const auto earlier = uniform(f32, sides.rows, sides.cols);
      const auto earlier_bias = uniform(f32, 1, sides.rows);
      const auto expected = outer_products(earlier, d_out, in);
      const auto expected_bias = column_sums(earlier_bias, d_out);
      at_each_thread_count([&] {
        const auto grad = earlier.clone();
        const auto bias_grad = earlier_bias.clone();
        const Linear layer{dense(nullptr, sides.rows, sides.cols), grad, {.grad = bias_grad.row(0)}};
        layer.add_gradients(in, d_out);
        expect_elements(grad, expected);
        expect_elements(bias_grad, expected_bias);
      });
    }
  }
}

TEST_P(KernelProducts, Int8IsWithinItsStepsAndTheSameOnAnyThreads) {
  for (const Type type : {f32, bf16}) {
    SCOPED_TRACE(type_name(type));
    const auto in = uniform(type, 70, 19, 2, 4);
    const auto weight = uniform(f32, 200, 19);
    const auto bias = uniform(f32, 1, 200);
    const auto product = [&] {
      const GuardedMatrix out(type, in.rows, weight.rows);
      const Smoothing smoothing = calibrate(weight, bias.row(0), in);
      EXPECT_TRUE(smoothing.is_accurate);
      int8_weights({weight}, bias.row(0), smoothing)->multiply(in, nullptr, out);
      return out;
    };
    // Weights and centred inputs span [-1, 1], or a quarter more as the means are a sample's. Each is off by up to half
    // a step, and is multiplied by the other.
    const double half_steps = 1.25 / 254 + 1.25 / (has_exact_int8() ? 254 : 126);
    const auto exact = linear(in, weight, bias.row(0));
    const ThreadLimit one(1);
    const GuardedMatrix alone = product();
    expect_elements(alone, [&](auto r, auto c) { return exact(r, c) + Bounded(0, 19 * half_steps); });
    // Integers add up to the same in any order.
    at_each_thread_count([&] { expect_elements(product(), alone); });
  }
}

TEST_P(KernelProducts, Int8IsRefusedForFewRowsOrAMassiveOne) {
  const auto in = uniform(f32, 16, 19);
  const auto weight = uniform(f32, 200, 19);
  EXPECT_TRUE(calibrate(weight, nullptr, in).is_accurate);
  EXPECT_FALSE(calibrate(weight, nullptr, in.slice({0, 15})).is_accurate);
  for (int64_t c = 0; c < in.cols; ++c) in.set(5, c, 3);
  EXPECT_FALSE(calibrate(weight, nullptr, in).is_accurate);
}

}  // namespace
}  // namespace vit::test
