#include "kernels/embed.h"

#include <algorithm>
#include <cstring>

#include "kernels/steps.h"

namespace vit::kernels {
namespace {

/// A copy of this fixed size needs no call.
constexpr int64_t kShortRun = 48;

}  // namespace

void Embed::forward(const Matrix& x, const Matrix& y, bool training) {
  const int64_t images = y.rows / tokens_;
  expect_shape("the embedding's output", y, images * tokens_, spec_.projection.weight.rows);
  begin(x, images, training);
  parallel_for(images, [&](int64_t image) { write_tokens(x, image, y.slice({image * tokens_, tokens_})); });
}

void Embed::backward(const Matrix& /*x*/, const Matrix& dy, const Matrix& dx) {
  share_backward(dy.rows / tokens_, [&](int64_t part, Range own) {
    const int64_t groups = std::min(own.count, ceil_div(own.count * tokens_, kMostRows));
    for (int64_t i = 0; i < groups; ++i) {
      const Range group = within(own, part_of(own.count, groups, i));
      take_gradients(part, group, dy.slice({group.first * tokens_, group.count * tokens_}), dx);
    }
  });
}

void Embed::begin(const Matrix& x, int64_t images, bool training) {
  const bool pixels = x.type == Type::u8;
  const int64_t patch_values = spec_.projection.weight.cols;
  patch_count_ = spec_.grid_rows * spec_.grid_columns;
  input_rows_ = pixels ? spec_.grid_rows * spec_.patch : patch_count_;
  expect_shape("the embedding's input", x, images * input_rows_,
               pixels ? spec_.grid_columns * patch_values / spec_.patch : patch_values);
  expect_shape("the embedding's table", spec_.table, std::max(tokens_, patch_count_), spec_.projection.weight.rows);
  if (training) patches_ = Buffer(spec_.compute, images * patch_count_, spec_.projection.weight.cols);
}

void Embed::write_tokens(const Matrix& x, int64_t image, const Matrix& tokens) const {
  const Range leading{0, tokens_ - patch_count_};
  const Range of_patches{leading.count, patch_count_};
  const Buffer patches =
      patches_.rows_or_scratch({image * patch_count_, patch_count_}, spec_.compute, spec_.projection.weight.cols);
  gather(x.slice({image * input_rows_, input_rows_}), patches);
  spec_.projection.forward(patches, tokens.slice(of_patches));
  copy(spec_.table.slice(leading), tokens.slice(leading));
  add_branch(spec_.table.slice(of_patches), tokens.slice(of_patches), {}, tokens.slice(of_patches));
  if (spec_.dropout.rate > 0) copy(tokens, tokens, spec_.dropout.from(image * tokens_));
}

void Embed::write_first_tokens(const Matrix& out) const {
  for (int64_t image = 0; image < out.rows; ++image) {
    copy(spec_.table.slice({0, 1}), out.slice({image, 1}), spec_.dropout.from(image * tokens_));
  }
}

void Embed::take_first_gradients(const Matrix& grad) const {
  const Matrix d_first = spec_.table_grad.slice({0, 1});
  for (int64_t image = 0; image < grad.rows; ++image) {
    add_branch(d_first, grad.slice({image, 1}), {.dropout = spec_.dropout.from(image * tokens_)}, d_first);
  }
}

void Embed::share_backward(int64_t images, const std::function<void(int64_t, Range)>& work) {
  sums_.resize(std::min<int64_t>(images, available_threads()));
  sums_[0] = {spec_.projection, spec_.table_grad};
  parallel_for(std::ssize(sums_), [&](int64_t part) { work(part, part_of(images, std::ssize(sums_), part)); });
  add_up_parts();
}

Embed::Sums& Embed::sums_of(int64_t part) {
  Sums& sums = sums_[part];
  if (sums.table) return sums;
  const Matrix& weight = spec_.projection.weight;
  const int64_t width = weight.rows;
  sums = {spec_.projection, {}, Buffer(Type::f32, 1, width * (weight.cols + tokens_ + 1))};
  float* memory = sums.memory.row(0);
  std::fill_n(memory, sums.memory.cols, 0.0F);
  sums.projection.weight_grad = dense(memory, width, weight.cols);
  sums.table = dense(memory + width * weight.cols, tokens_, width);
  sums.projection.bias.grad = sums.table.row(tokens_);
  return sums;
}

void Embed::take_gradients(int64_t part, Range images, const Matrix& dy, const Matrix& dx) {
  const Sums& sums = sums_of(part);
  const int64_t leading = tokens_ - patch_count_;
  const Range rows{images.first * patch_count_, images.count * patch_count_};
  const Buffer d_patches(spec_.compute, rows.count, dy.cols);
  for (int64_t i = 0; i < images.count; ++i) {
    const Matrix grad = dy.slice({i * tokens_, tokens_});
    const Dropout dropout = spec_.dropout.from((images.first + i) * tokens_);
    add_branch(sums.table, grad, {.dropout = dropout}, sums.table);
    copy(grad.slice({leading, patch_count_}), d_patches.slice({i * patch_count_, patch_count_}), dropout.from(leading));
  }
  if (dx) spec_.projection.backward(d_patches, dx.slice(rows));
  sums.projection.add_gradients(patches_.slice(rows), d_patches);
}

void Embed::add_up_parts() const {
  const auto add_parts = [&](const auto& matrix_of) {
    const Matrix total = matrix_of(sums_[0]);
    if (!total) return;
    by_rows(total.rows, [&](Range rows) {
      for (size_t part = 1; part < sums_.size(); ++part)
        add_branch(total.slice(rows), matrix_of(sums_[part]).slice(rows), {}, total.slice(rows));
    });
  };
  add_parts([](const Sums& sums) { return sums.projection.weight_grad; });
  add_parts([](const Sums& sums) { return sums.table; });
  add_parts([](const Sums& sums) { return dense(sums.projection.bias.grad, 1, sums.table.cols); });
}

void Embed::gather(const Matrix& image, const Matrix& patches) const {
  if (image.type != Type::u8) {
    copy(image, patches);
    return;
  }
  const int64_t across = spec_.grid_columns;
  const int64_t run = image.cols / across;  // One row of one patch, in bytes.
  by_rows(spec_.grid_rows, [&](Range bands) {
    const Buffer roomy(Type::u8, across, patches.cols + kShortRun);
    const Matrix raw = roomy.columns({0, patches.cols});
    for (int64_t band = bands.first; band < bands.first + bands.count; ++band) {
      for (int64_t line = 0; line < spec_.patch; ++line) {
        const uint8_t* from = image.row<uint8_t>(band * spec_.patch + line);
        for (int64_t i = 0; i < across; ++i) {
          uint8_t* to = raw.row<uint8_t>(i) + line * run;
          if (run <= kShortRun && i * run + kShortRun <= image.cols) {
            std::memcpy(to, from + i * run, kShortRun);  // The next line overwrites the excess.
          } else {
            std::memcpy(to, from + i * run, run);
          }
        }
      }
      normalize_pixels(raw, spec_.scale.data(), spec_.shift.data(), patches.slice({band * across, across}));
    }
  });
}

std::unique_ptr<Layer> make_embed(const EmbedSpec& spec) { return std::make_unique<Embed>(spec); }

}  // namespace vit::kernels
