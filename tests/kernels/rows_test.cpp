#include "kernels/rows.h"

#include "support/matrices.h"

namespace vit::test {
namespace {

using namespace kernels;
using enum Type;

constexpr int64_t kRows = 11;  // Kernels take 4 or 8 at a time.
constexpr float kEps = 1e-3F;

class KernelRows : public OnEachTarget {
 protected:
  /// Calls check(type, cols) for widths below, at and beyond whole vectors.
  static void for_each_form(const std::function<void(Type, int64_t)>& check,
                            std::initializer_list<Type> types = {f32, bf16}) {
    for (const Type type : types) {
      SCOPED_TRACE(type_name(type));
      for (const int64_t cols : {1, 3, 15, 16, 17, 100}) check(type, cols);
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, KernelRows, OnEachTarget::targets(), OnEachTarget::target_name);

/// The gradient through a norm that has no weight.
BoundedMatrix through_norm(const auto& units, const auto& inverse_deviations, const auto& d_units) {
  return {units.rows, units.cols, [&](auto r, auto c) {
            const Bounded plain = mean_over(units.cols, [&](auto i) { return d_units(r, i); });
            const Bounded along = mean_over(units.cols, [&](auto i) { return d_units(r, i) * units(r, i); });
            const Bounded inverse = inverse_deviations(r, 0);
            return d_units(r, c) * inverse - plain * inverse - units(r, c) * along * inverse;
          }};
}

double tanh_gelu_share(double x) {
  return (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

// GELU comes from fits, which may be off by what their comments state. Evaluating one, in at most 16 operations on
// numbers near 1, adds as many roundings.
Bounded activation_value(Activation activation, Type type, Bounded x) {
  if (activation == Activation::relu) return std::max(x.value, 0.0);
  // A sigmoid passes on at most a quarter of its exponential's relative error.
  if (activation == Activation::gelu_tanh)
    return x * Bounded(tanh_gelu_share(x.value), (type == f32 ? 7.5e-8 : 7.5e-5) / 4 + 16 * kF32Rounding);
  return x * Bounded(normal_cdf(x.value), (type == f32 ? 7.5e-8 : 3.1e-5) + 16 * kF32Rounding);
}

Bounded activation_slope(Activation activation, Type type, double x) {
  if (activation == Activation::relu) return x > 0 ? 1 : 0;
  if (activation == Activation::gelu_tanh) {
    constexpr double kStep = 1e-6;
    const double rise = (x + kStep) * tanh_gelu_share(x + kStep) - (x - kStep) * tanh_gelu_share(x - kStep);
    return {rise / (2 * kStep), (type == f32 ? 7.5e-8 : 7.5e-5) / 2 + 16 * kF32Rounding};
  }
  const double density = std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
  // The bf16 fit ends at 0 and 1 at -4 and 4, where the true slope is still 5.04e-4 beyond them.
  return {normal_cdf(x) + x * density, (type == f32 ? 7.5e-8 : 5.04e-4) + 16 * kF32Rounding};
}

TEST_P(KernelRows, NormsMatchTheirFormula) {
  for_each_form([&](Type type, int64_t cols) {
    for (const double centre : {0, 100}) {  // Far from 0, a plain sum of squares would cancel.
      const auto x = uniform(f32, kRows, cols, centre - 2, centre + 2);
      const auto affine = uniform(f32, 2, cols);
      const Standardized exact = standardized(x, kEps);
      const GuardedMatrix out(type, kRows, cols);
      layer_norm(x, {{affine.row(0)}, {affine.row(1)}, kEps}, out);
      expect_elements(out, [&](auto r, auto c) { return exact.units(r, c) * affine(0, c) + affine(1, c); });

      const GuardedMatrix inverses(f32, kRows, 1, 0);
      standardize(x, kEps, out, inverses.row(0));
      expect_elements(out, exact.units);
      expect_elements(inverses, exact.inverse_deviations);
    }
  });
}

TEST_P(KernelRows, LayerNormBackwardAddsToTheResidualAndTheSums) {
  const auto check = [&](Type, int64_t cols) {
    const auto x = uniform(f32, kRows, cols);
    const auto weight = uniform(f32, 1, cols);
    const auto d_out = uniform(f32, kRows, cols);
    const auto d_residual = uniform(f32, kRows, cols);
    const auto earlier = uniform(f32, 2, cols);
    const Standardized exact = standardized(x, kEps);
    const auto through =
        through_norm(exact.units, exact.inverse_deviations, [&](auto r, auto c) { return d_out(r, c) * weight(0, c); });
    for (const bool residual : {false, true}) {
      const auto dx = d_residual.clone();
      const auto sums = earlier.clone();
      layer_norm_backward(x, {{weight.row(0)}, {}, kEps}, d_out, residual ? Matrix(dx) : Matrix(), dx, sums);
      expect_elements(dx, [&](auto r, auto c) { return through(r, c) + (residual ? d_residual(r, c) : 0); });
      expect_elements(sums, [&](auto which, auto c) {
        return sum_over(kRows + 1, [&](auto r) {
          if (r == kRows) return earlier(which, c);
          return which == 0 ? d_out(r, c) * exact.units(r, c) : d_out(r, c);
        });
      });
    }
  };
  for_each_form(check, {f32});
}

TEST_P(KernelRows, StandardizeBackwardMatchesItsFormula) {
  for_each_form([&](Type type, int64_t cols) {
    const auto units = uniform(type, kRows, cols, -2, 2);
    const auto inverses = uniform_matrix(random, f32, kRows, 1, 0.5, 2, 0);
    const auto d_units = uniform(f32, kRows, cols);
    const GuardedMatrix dx(f32, kRows, cols);
    standardize_backward(units, inverses.row(0), d_units, dx);
    expect_elements(dx, through_norm(units, inverses, d_units));
  });
}

TEST_P(KernelRows, ActivationsAndTheirSlopesMatchTheirFormulas) {
  for_each_form([&](Type type, int64_t cols) {
    for (const Activation activation : {Activation::gelu, Activation::relu, Activation::gelu_tanh}) {
      for (const float rate : {0.0F, 0.25F}) {
        const DropoutMask mask(random, kRows, rate);
        const auto pre = uniform(type, kRows, cols, -6, 6);
        const auto value = [&](auto r, auto c) { return activation_value(activation, type, pre(r, c)) * mask(r, c); };
        const GuardedMatrix out(type, kRows, cols);
        activate(pre, activation, mask.dropout(), out);
        expect_elements(out, value);

        const auto d_out = uniform(type, kRows, cols);
        const auto overwritten = pre.clone();
        const auto grad = d_out.clone();
        activate_backward(overwritten, activation, mask.dropout(), grad);
        expect_elements(overwritten, value);
        expect_elements(grad, [&](auto r, auto c) {
          return d_out(r, c) * activation_slope(activation, type, pre(r, c).value) * mask(r, c);
        });
      }
    }
  });
}

TEST_P(KernelRows, ABranchIsDroppedScaledAndAdded) {
  for_each_form([&](Type type, int64_t cols) {
    const auto x = uniform(f32, kRows, cols);
    const auto value = uniform(f32, kRows, cols);
    const auto layer_scale = uniform(f32, 1, cols);
    const auto row_scale = uniform(f32, 1, kRows);
    const DropoutMask mask(random, kRows);
    const Branch branch{mask.dropout(), {layer_scale.row(0)}, row_scale.row(0)};
    const auto y = value.clone();
    add_branch(x, y, branch, y);
    expect_elements(
        y, [&](auto r, auto c) { return x(r, c) + value(r, c) * mask(r, c) * layer_scale(0, c) * row_scale(0, r); });
    add_branch({}, value, {}, y);
    expect_elements(y, value);

    const auto dy = uniform(f32, kRows, cols);
    const auto earlier = uniform(f32, 1, cols);
    const auto kept = [&](auto r, auto c) { return dy(r, c) * row_scale(0, r) * mask(r, c); };
    const GuardedMatrix d_value(type, kRows, cols);
    const auto sums = earlier.clone();
    add_branch_backward(dy, value, branch, d_value, sums);
    expect_elements(d_value, [&](auto r, auto c) { return kept(r, c) * layer_scale(0, c); });
    expect_elements(sums, [&](auto, auto c) {
      return sum_over(kRows + 1, [&](auto r) { return r < kRows ? kept(r, c) * value(r, c) : earlier(0, c); });
    });
    add_branch_backward(dy, {}, {}, d_value, {});
    expect_elements(d_value, dy);
  });
}

TEST_P(KernelRows, SoftmaxMatchesItsFormula) {
  constexpr float kScale = 0.7F;
  for_each_form([&](Type type, int64_t cols) {
    for (const double centre : {-500, 0, 500}) {  // Unless the largest score is taken off, these leave fp32's range.
      const auto scores = uniform(f32, kRows, cols, centre - 8, centre + 8);
      const BoundedMatrix powers(kRows, cols, [&](auto r, auto c) {
        // The fit's stated error, its 10 operations, and 4 roundings of an exponent of up to 16 * kScale.
        const double relative = (type == f32 ? 7.5e-8 : 7.5e-5) + (10 + 4 * 16 * kScale) * kF32Rounding;
        const double power = std::exp(kScale * (scores(r, c).value - centre));
        return Bounded(power, relative * power);
      });
      const GuardedMatrix weights(type, kRows, cols);
      softmax(scores, kScale, weights);
      expect_elements(weights, [&](auto r, auto c) {
        return powers(r, c) * (1 / sum_over(cols, [&](auto i) { return powers(r, i); }));
      });
    }
    const auto weights = uniform(type, kRows, cols, 0, 1);
    const auto d_weights = uniform(f32, kRows, cols);
    const GuardedMatrix d_scores(type, kRows, cols);
    softmax_backward(weights, d_weights, kScale, d_scores);
    expect_elements(d_scores, [&](auto r, auto c) {
      const Bounded mean = sum_over(cols, [&](auto i) { return weights(r, i) * d_weights(r, i); });
      return weights(r, c) * (d_weights(r, c) * kScale - mean * kScale);
    });
  });
}

TEST_P(KernelRows, CopiesConvertDropAndNormalize) {
  for_each_form([&](Type type, int64_t cols) {
    const GuardedMatrix out(type, kRows, cols);
    for (const Type from : {f32, bf16}) {
      const auto in = uniform(from, kRows, cols);
      const DropoutMask mask(random, kRows);
      copy(in, out);
      expect_elements(out, in);
      copy(in, out, mask.dropout());
      expect_elements(out, [&](auto r, auto c) { return in(r, c) * mask(r, c); });
    }
    const auto pixels = uniform(u8, kRows, cols, 0, 256);
    const auto affine = uniform(f32, 2, cols);
    normalize_pixels(pixels, affine.row(0), affine.row(1), out);
    expect_elements(out, [&](auto r, auto c) { return pixels(r, c) * affine(0, c) + affine(1, c); });
  });
}

TEST_P(KernelRows, SumsAndExtentsCoverEveryElement) {
  for_each_form([&](Type type, int64_t cols) {
    const auto in = uniform(type, kRows, cols);
    const auto earlier = uniform(f32, 1, cols, 0, 3);
    const auto down = earlier.clone();
    add_column_sums(in, down.row(0));
    expect_elements(down, [&](auto, auto c) {
      return sum_over(kRows + 1, [&](auto r) { return r < kRows ? in(r, c) : earlier(0, c); });
    });

    const GuardedMatrix across(f32, 1, kRows);
    row_sums(in, across.row(0));
    expect_elements(across, [&](auto, auto r) { return sum_over(cols, [&](auto c) { return in(r, c); }); });

    const auto centres = uniform(f32, 1, cols);
    const auto extents = earlier.clone();
    raise_column_extents(in, centres.row(0), extents.row(0));
    expect_elements(extents, [&](auto, auto c) {
      double extent = earlier(0, c).value;
      for (int64_t r = 0; r < kRows; ++r) extent = std::max(extent, std::abs((in(r, c) - centres(0, c)).value));
      return Bounded::rounded(extent, 0);
    });
  });
}

TEST_P(KernelRows, AdamStepsAndClearsTheGradient) {
  const AdamStep step{
      .shrink = 0.9F, .rate = 0.1F, .beta1 = 0.8F, .beta2 = 0.95F, .second_correction = 3, .eps = 0.01F};
  const auto check = [&](Type, int64_t count) {
    const auto before = uniform(f32, 4, count);  // Weights, gradients and both moments.
    for (int64_t i = 0; i < count; ++i) before.set(3, i, random.uniform());
    const auto after = before.clone();
    adam_update(step, count, after.row(0), after.row(1), after.row(2), after.row(3));
    expect_elements(after, [&](auto which, auto i) {
      const Bounded grad = before(1, i);
      const Bounded first = before(2, i) * step.beta1 + grad * (Bounded(1) - step.beta1);
      const Bounded second = before(3, i) * step.beta2 + grad * grad * (Bounded(1) - step.beta2);
      const Bounded move = first / (second.root() * step.second_correction + step.eps) * step.rate;
      return std::array{before(0, i) * step.shrink - move, Bounded(0), first, second}.at(which);
    });
  };
  for_each_form(check, {f32});
}

/// Rounding to an integer moves a number by at most a half.
Bounded nearest_level(Bounded exact) { return exact + Bounded(0, 0.5); }

TEST_P(KernelRows, InputsRoundToTheNearestLevelOfTheirRow) {
  for_each_form([&](Type type, int64_t cols) {
    const auto in = uniform(type, kRows, cols);
    const auto affine = uniform(f32, 2, cols);
    const auto moved = [&](auto r, auto c) { return in(r, c) * affine(0, c) + affine(1, c); };
    const GuardedMatrix levels(u8, kRows, cols);
    const GuardedMatrix ranges(f32, kRows, 2);
    quantize_inputs(in, affine.row(0), affine.row(1), levels, ranges);
    expect_elements(ranges, [&](auto r, auto which) {
      const Bounded step = ranges(r, 1);
      if (which == 0) return std::round((ranges(r, 0) / step).value) * step;  // Zero lies on a level.
      Bounded low;
      Bounded high;
      for (int64_t c = 0; c < cols; ++c) {
        low = std::ranges::min(low, moved(r, c), {}, &Bounded::value);
        high = std::ranges::max(high, moved(r, c), {}, &Bounded::value);
      }
      return (high - low) * (Bounded(1) / 254);
    });
    expect_elements(levels, [&](auto r, auto c) {
      const Bounded per_step = 1 / ranges(r, 1);
      return nearest_level(moved(r, c) * per_step - ranges(r, 0) * per_step);
    });
  });
}

TEST_P(KernelRows, WeightsRoundToTheNearestLevelOfTheirRow) {
  const auto check = [&](Type, int64_t cols) {
    for (const float largest_level : {63.0F, 127.0F}) {
      const auto weight = uniform(f32, kRows, cols);
      const auto factors = uniform(f32, 1, cols, 0.5, 2);
      const auto means = uniform(f32, 1, cols);
      const auto moved = [&](auto r, auto c) { return weight(r, c) * factors(0, c); };
      const GuardedMatrix levels(s8, kRows, cols);
      const GuardedMatrix terms(f32, 3, kRows);
      quantize_weights(weight, factors.row(0), means.row(0), largest_level, levels,
                       {terms.row(0), terms.row(1), terms.row(2)});
      expect_elements(levels, [&](auto r, auto c) { return nearest_level(moved(r, c) * (1 / terms(0, r))); });
      expect_elements(terms, [&](auto which, auto r) {
        double largest = 0;
        for (int64_t c = 0; c < cols; ++c) largest = std::max(largest, std::abs(moved(r, c).value));
        return std::array{Bounded::rounded(largest, 0) / largest_level,
                          sum_over(cols, [&](auto c) { return levels(r, c); }),
                          sum_over(cols, [&](auto c) { return weight(r, c) * means(0, c); })}
            .at(which);
      });
    }
  };
  for_each_form(check, {f32});
}

TEST_P(KernelRows, DequantizeUndoesBothScales) {
  for_each_form([&](Type type, int64_t cols) {
    const auto sums = uniform(f32, kRows, cols);
    const auto ranges = uniform(f32, kRows, 2);
    const auto terms = uniform(f32, 3, cols);
    const GuardedMatrix out(type, kRows, cols);
    dequantize(sums, ranges, {terms.row(0), terms.row(1), terms.row(2)}, out);
    expect_elements(out, [&](auto r, auto c) {
      return (sums(r, c) * ranges(r, 1) + ranges(r, 0) * terms(1, c)) * terms(0, c) + terms(2, c);
    });
  });
}

}  // namespace
}  // namespace vit::test
