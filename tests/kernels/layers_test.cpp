#include "kernels/layers.h"

#include <fmt/format.h>

#include <deque>

#include "support/matrices.h"
#include "vit/error.h"

namespace vit::test {
namespace {

using namespace kernels;
using enum Type;

constexpr int64_t kWidth = 24;
constexpr int64_t kHidden = 70;  // Two panels, as the queries, keys and values make.
constexpr int64_t kHeads = 3;
constexpr int64_t kHeadSize = kWidth / kHeads;
constexpr int64_t kChannels = 3;
constexpr int64_t kPatch = 2;
constexpr int64_t kGridRows = 4;
constexpr int64_t kGridColumns = 9;  // Lines are longer than the embedding's fixed copy.
constexpr int64_t kPatches = kGridRows * kGridColumns;
constexpr int64_t kTokens = kPatches + 1;
/// Few threads take tiles and whole images; more share out each step.
constexpr int64_t kImages = 8;
constexpr float kEps = 1e-3F;

struct Setting {
  Type compute = f32;
  int64_t images = kImages;
  bool trained = true;
  bool biased = true;
};

/// A layer with its input, and its formula.
struct Subject {
  std::unique_ptr<Layer> layer;
  GuardedMatrix x;
  int64_t output_rows;
  std::function<BoundedMatrix()> reference;
};

BoundedMatrix linear(const auto& in, const Linear& layer) {
  return {in.rows, layer.weight.rows, [&](auto r, auto c) {
            double sum = layer.bias.value != nullptr ? layer.bias.value[c] : 0;
            for (int64_t i = 0; i < in.cols; ++i) sum += in(r, i).value * layer.weight.row(c)[i];
            return sum;
          }};
}

BoundedMatrix normed(const auto& x, const Norm& norm) {
  const BoundedMatrix units = standardized(x, norm.eps).units;
  return {x.rows, x.cols, [&](auto r, auto c) { return units(r, c) * norm.weight.value[c] + norm.bias.value[c]; }};
}

BoundedMatrix gelu(const BoundedMatrix& x) {
  return {x.rows, x.cols, [&](auto r, auto c) { return x(r, c) * normal_cdf(x(r, c).value); }};
}

/// The first `queries` tokens of each image attend to all of its tokens.
BoundedMatrix attended(const BoundedMatrix& qkv, int64_t queries, float scale, const DropoutMask& mask) {
  const int64_t images = qkv.rows / kTokens;
  const BoundedMatrix powers(images * kHeads * queries, kTokens, [&](auto r, auto key) {
    const int64_t first = r / queries / kHeads * kTokens;
    const int64_t head = r / queries % kHeads * kHeadSize;
    const auto term = [&](auto i) { return qkv(first + r % queries, head + i) * qkv(first + key, kWidth + head + i); };
    return std::exp(scale * sum_over(kHeadSize, term).value);
  });
  return {images * queries, kWidth, [&](auto r, auto c) {
            const int64_t image = r / queries;
            const int64_t row = (image * kHeads + c / kHeadSize) * queries + r % queries;
            const auto term = [&](auto key) {
              return powers(row, key) * mask(row, key) * qkv(image * kTokens + key, 2 * kWidth + c);
            };
            return sum_over(kTokens, term) / sum_over(kTokens, [&](auto key) { return powers(row, key); });
          }};
}

/// Makes layers and owns their parameters, which are the same numbers each time.
class Maker {
 public:
  explicit Maker(const Setting& setting) : setting_(setting) {}

  Subject embed_pixels() { return embed(u8); }
  Subject embed_features() { return embed(f32); }
  Subject stem_pixels() { return stem(u8); }
  Subject stem_features() { return stem(f32); }
  Subject attention() { return attend(kTokens, tokens(), make_attention); }
  Subject class_attention() { return attend(1, tokens(), make_class_attention); }

  Subject embedding_class_attention() {
    EmbedSpec spec;
    const Subject first = embed(u8, &spec);
    return attend(1, first, [&](const AttentionSpec& rest) { return make_embedding_class_attention(spec, rest); });
  }

  Subject mlp() {
    const GuardedMatrix x = tokens().x;
    const DropoutMask& mask = new_mask(x.rows);
    const auto [branch, join] = new_branch(x.rows);
    const Norm norm = new_norm();
    const Linear up = new_linear(kHidden, kWidth);
    const Linear down = new_linear(kWidth, kHidden);
    const auto reference = [=, &mask, join = join] {
      const auto active = gelu(linear(normed(x, norm), up));
      const BoundedMatrix hidden(x.rows, kHidden, [&](auto r, auto c) { return active(r, c) * mask(r, c); });
      return join(x, linear(hidden, down));
    };
    return {make_mlp({setting_.compute, Activation::gelu, norm, up, down, mask.dropout(), branch}), x, x.rows,
            reference};
  }

  std::deque<GuardedMatrix> gradients;

 private:
  using Elements = std::function<Bounded(int64_t, int64_t)>;
  using Join = std::function<BoundedMatrix(const Elements&, const BoundedMatrix&)>;

  const GuardedMatrix& new_values(int64_t rows, int64_t cols, double low, double high) {
    return values_.emplace_back(uniform_matrix(random_, f32, rows, cols, low, high));
  }
  Matrix new_gradient(int64_t rows, int64_t cols) {
    if (!setting_.trained) return {};
    Random own(3);  // So that frozen layers draw the same parameters.
    return gradients.emplace_back(uniform_matrix(own, f32, rows, cols));
  }
  Parameter new_vector(int64_t size, double low, double high) {
    return {new_values(1, size, low, high).row(0), new_gradient(1, size).row(0)};
  }
  Norm new_norm() { return {new_vector(kWidth, 0.5, 1.5), new_vector(kWidth, -0.5, 0.5), kEps}; }
  const DropoutMask& new_mask(int64_t rows) { return masks_.emplace_back(random_, rows); }

  /// It keeps the size of what passes through, and so the size of its errors.
  Linear new_linear(int64_t outputs, int64_t inputs) {
    const double limit = std::sqrt(3 / static_cast<double>(inputs));
    const Matrix weight = new_values(outputs, inputs, -limit, limit);
    PackedWeights& forward = packed_.emplace_back();
    PackedWeights& backward = packed_.emplace_back();
    forward.pack(transposed(weight), setting_.compute);
    backward.pack(weight, setting_.compute);
    const Parameter bias = setting_.biased ? new_vector(outputs, -0.5, 0.5) : Parameter();
    return {weight, new_gradient(outputs, inputs), bias, &forward, &backward};
  }

  std::pair<Branch, Join> new_branch(int64_t rows) {
    const DropoutMask& mask = new_mask(rows);
    const Branch branch{mask.dropout(), new_vector(kWidth, 0.5, 1.5), new_values(1, rows, 0.5, 1.5).row(0)};
    return {branch, [branch, &mask](const Elements& x, const BoundedMatrix& value) {
              return BoundedMatrix(value.rows, kWidth, [&](auto r, auto c) {
                return x(r, c) + value(r, c) * mask(r, c) * branch.layer_scale.value[c] * branch.row_scale[r];
              });
            }};
  }

  GuardedMatrix new_input(Type type, int64_t rows, int64_t cols) {
    return uniform_matrix(random_, type, rows, cols, type == u8 ? 0 : -1, type == u8 ? 256 : 1, 0);
  }

  /// Gives each channel its own scale and shift.
  static void normalize_channels(auto& spec, int64_t cols) {
    for (int64_t c = 0; c < cols; ++c) {
      spec.scale.push_back(1 / static_cast<float>(100 + 20 * (c % kChannels)));
      spec.shift.push_back(static_cast<float>(c % kChannels) / 8 - 1);
    }
  }

  Subject tokens() {
    const GuardedMatrix x = new_input(f32, setting_.images * kTokens, kWidth);
    return {nullptr, x, x.rows, [x] { return BoundedMatrix(x.rows, x.cols, x); }};
  }

  Subject embed(Type input, EmbedSpec* copy_of_spec = nullptr) {
    constexpr int64_t kRun = kPatch * kChannels;
    const int64_t images = setting_.images;
    const GuardedMatrix x = input == u8 ? new_input(u8, images * kGridRows * kPatch, kGridColumns * kRun)
                                        : new_input(f32, images * kPatches, kPatch * kRun);
    const DropoutMask& mask = new_mask(images * kTokens);
    EmbedSpec spec{.compute = setting_.compute,
                   .patch = kPatch,
                   .grid_rows = kGridRows,
                   .grid_columns = kGridColumns,
                   .projection = new_linear(kWidth, kPatch * kRun),
                   .table = new_values(kTokens, kWidth, -1, 1),
                   .table_grad = new_gradient(kTokens, kWidth),
                   .dropout = mask.dropout()};
    normalize_channels(spec, kPatch * kRun);
    if (copy_of_spec != nullptr) *copy_of_spec = spec;
    const auto reference = [=, &mask] {
      const BoundedMatrix patches(images * kPatches, kPatch * kRun, [&](auto r, auto c) {
        if (input != u8) return x(r, c);
        const Bounded pixel = x(r / kGridColumns * kPatch + c / kRun, r % kGridColumns * kRun + c % kRun);
        return pixel * spec.scale[c] + spec.shift[c];
      });
      const auto projected = linear(patches, spec.projection);
      return BoundedMatrix(images * kTokens, kWidth, [&](auto r, auto c) {
        const int64_t token = r % kTokens;
        const Bounded patch = token > 0 ? projected(r / kTokens * kPatches + token - 1, c) : 0;
        return (patch + spec.table.row(token)[c]) * mask(r, c);
      });
    };
    return {make_embed(spec), x, images * kTokens, reference};
  }

  Subject stem(Type input) {
    constexpr int64_t kLines = 2 * kGridRows;
    constexpr int64_t kLineLength = 2 * kGridColumns;
    const int64_t images = setting_.images;
    const GuardedMatrix x = input == u8 ? new_input(u8, images * kLines, kLineLength * kChannels)
                                        : new_input(f32, images * kLines * kLineLength, kChannels);
    StemSpec spec{setting_.compute, kLines, kLineLength, {}, {}, new_linear(kWidth, 9 * kChannels), new_norm()};
    normalize_channels(spec, kLineLength * kChannels);
    const auto reference = [=] {
      const BoundedMatrix windows(images * kPatches, 9 * kChannels, [&](auto r, auto c) {
        const int64_t down = r % kPatches / kGridColumns * 2 + c / kChannels / 3 - 1;
        const int64_t across = r % kGridColumns * 2 + c / kChannels % 3 - 1;
        if (down < 0 || across < 0) return Bounded(0);
        const int64_t line = r / kPatches * kLines + down;
        if (input != u8) return x(line * kLineLength + across, c % kChannels);
        const int64_t column = across * kChannels + c % kChannels;
        return x(line, column) * spec.scale[column] + spec.shift[column];
      });
      return gelu(normed(linear(windows, spec.kernel), spec.norm));
    };
    return {make_stem_stage(spec), x, images * kPatches, reference};
  }

  /// Attention on what `source` gives.
  Subject attend(int64_t queries, const Subject& source,
                 const std::function<std::unique_ptr<Layer>(const AttentionSpec&)>& make) {
    const int64_t rows = setting_.images * queries;
    const DropoutMask& mask = new_mask(rows * kHeads);
    const auto [branch, join] = new_branch(rows);
    const AttentionSpec spec{.compute = setting_.compute,
                             .tokens = kTokens,
                             .heads = kHeads,
                             .scale = 0.35F,
                             .norm = new_norm(),
                             .qkv = new_linear(3 * kWidth, kWidth),
                             .projection = new_linear(kWidth, kWidth),
                             .dropout = mask.dropout(),
                             .branch = branch};
    const auto reference = [=, &mask, join = join, input = source.reference] {
      const BoundedMatrix x = input();
      const auto context = attended(linear(normed(x, spec.norm), spec.qkv), queries, spec.scale, mask);
      return join([&](auto r, auto c) { return x(r * kTokens / queries, c); }, linear(context, spec.projection));
    };
    return {make(spec), source.x, rows, reference};
  }

  Setting setting_;
  Random random_{1};
  std::deque<GuardedMatrix> values_;
  std::deque<PackedWeights> packed_;
  std::deque<DropoutMask> masks_;
};

struct Kind {
  const char* name;
  Subject (Maker::*make)();
};

constexpr std::array kKinds{Kind{"embedding of pixels", &Maker::embed_pixels},
                            Kind{"embedding of features", &Maker::embed_features},
                            Kind{"stem on pixels", &Maker::stem_pixels},
                            Kind{"stem on features", &Maker::stem_features},
                            Kind{"attention", &Maker::attention},
                            Kind{"class attention", &Maker::class_attention},
                            Kind{"class attention on pixels", &Maker::embedding_class_attention},
                            Kind{"MLP", &Maker::mlp}};

void for_each_layer(const std::function<void(const Kind&, Type)>& check) {
  for (const Kind& kind : kKinds) {
    for (const Type type : product_types()) {
      SCOPED_TRACE(testing::Message() << kind.name << " in " << type_name(type));
      check(kind, type);
    }
  }
}

/// y, then dx unless x is pixels, then the parameters' gradients.
std::deque<GuardedMatrix> forward_and_backward(const Kind& kind, const Setting& setting, int threads) {
  const ThreadLimit limit(threads);
  Maker maker(setting);
  const Subject subject = (maker.*kind.make)();
  const GuardedMatrix& x = subject.x;
  Random random(2);
  const auto dy = uniform_matrix(random, f32, subject.output_rows, kWidth);
  std::deque<GuardedMatrix> results;
  subject.layer->forward(x, results.emplace_back(f32, dy.rows, kWidth), true);
  const Matrix dx = x.type == u8 ? Matrix() : results.emplace_back(f32, x.rows, x.cols, 0);
  subject.layer->backward(subject.layer->reads_input_again() ? Matrix(x) : Matrix(), dy, dx);
  for (const GuardedMatrix& gradient : maker.gradients) results.push_back(gradient);
  return results;
}

/// Worst cases multiply through a layer until they allow anything. So each rounding on the way counts once, at the size
/// of the largest result: in fp32 one for each term of the longest chain of sums (a norm, two products and a softmax),
/// and in bf16 one for each step that stores it (the norm, the first product, the softmax and the heads).
void expect_within_roundings(const GuardedMatrix& actual, const auto& expected, Type type) {
  double largest = 0;
  for (int64_t r = 0; r < actual.rows; ++r) {
    for (int64_t c = 0; c < actual.cols; ++c) largest = std::max(largest, std::abs(expected(r, c).value));
  }
  const double relative = type == f32 ? (3 * kWidth + kHeadSize + 2 * kTokens) * kF32Rounding : 4 * kBf16Rounding;
  expect_elements(actual, [&](auto r, auto c) { return Bounded(expected(r, c).value, relative * largest); });
}

using KernelLayers = OnEachTarget;

INSTANTIATE_TEST_SUITE_P(, KernelLayers, OnEachTarget::targets(), OnEachTarget::target_name);

TEST_P(KernelLayers, ForwardMatchesTheFormula) {
  const ThreadLimit limit(1);
  for_each_layer([](const Kind& kind, Type type) {
    Maker maker({type});
    const Subject subject = (maker.*kind.make)();
    const BoundedMatrix expected = subject.reference();
    for (const bool training : {false, true}) {
      const GuardedMatrix y(f32, subject.output_rows, kWidth);
      subject.layer->forward(subject.x, y, training);
      expect_within_roundings(y, expected, type);
    }
  });
}

TEST_P(KernelLayers, ThreadsChangeResultsOnlyByRounding) {
  for_each_layer([](const Kind& kind, Type type) {
    for (const int64_t images : {int64_t{1}, kImages}) {
      const auto alone = forward_and_backward(kind, {type, images}, 1);
      for (int threads = 2; threads <= kMostThreads; ++threads) {
        const auto shared = forward_and_backward(kind, {type, images}, threads);
        for (size_t i = 0; i < alone.size(); ++i) {
          SCOPED_TRACE(testing::Message() << "result " << i << ", " << images << " images, " << threads << " threads");
          expect_within_roundings(shared[i], alone[i], type);
        }
      }
    }
  });
}

TEST_P(KernelLayers, FrozenWeightsGiveTheSameInputGradient) {
  for_each_layer([](const Kind& kind, Type type) {
    for (const int threads : {1, 3}) {
      const auto frozen = forward_and_backward(kind, {.compute = type, .trained = false}, threads);
      const auto trained = forward_and_backward(kind, {type}, threads);
      for (size_t i = 0; i < frozen.size(); ++i) expect_elements(frozen[i], trained[i]);
    }
  });
}

TEST_P(KernelLayers, ProductsNeedNoBias) {
  for_each_layer([](const Kind& kind, Type type) {
    const auto alone = forward_and_backward(kind, {.compute = type, .biased = false}, 1);
    const auto shared = forward_and_backward(kind, {.compute = type, .biased = false}, 3);
    for (size_t i = 0; i < alone.size(); ++i) expect_within_roundings(shared[i], alone[i], type);
  });
}

TEST(KernelShapes, AWrongInputIsRefusedWithBothShapes) {
  for (const Kind& kind : kKinds) {
    SCOPED_TRACE(kind.name);
    Maker maker({});
    const Subject subject = (maker.*kind.make)();
    const Matrix& x = subject.x;
    const GuardedMatrix y(f32, subject.output_rows, kWidth);
    const auto shape = [](const Matrix& matrix) { return fmt::format("[{}, {}]", matrix.rows, matrix.cols); };
    const Matrix narrow = x.columns({0, x.cols - 1});
    const auto says_both = testing::HasSubstr("input should be " + shape(x) + ", but is " + shape(narrow));
    EXPECT_THAT([&] { subject.layer->forward(narrow, y, false); }, testing::ThrowsMessage<Error>(says_both));
    const Matrix short_of_a_row = x.slice({0, x.rows - 1});
    EXPECT_THROW(subject.layer->forward(short_of_a_row, y, false), Error);
  }
}

}  // namespace
}  // namespace vit::test
