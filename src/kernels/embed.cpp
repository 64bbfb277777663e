#include <cstring>

#include "kernels/layers.h"
#include "kernels/steps.h"

namespace vit::kernels {
namespace {

/// A copy of this fixed size needs no call.
constexpr int64_t kShortRun = 48;

class Embed : public Layer {
 public:
  explicit Embed(const EmbedSpec& spec) : spec_(spec), tokens_(spec.table.rows) {}

  void forward(const Matrix& x, const Matrix& y, bool training) override {
    const int64_t images = y.rows / tokens_;
    const int64_t side = x.rows / images;
    const int64_t count = x.type == Type::u8 ? (side / spec_.patch) * (side / spec_.patch) : side;
    const int64_t depth = spec_.projection.weight.cols;
    const Range leading{0, tokens_ - count};
    const Range of_patches{leading.count, count};
    if (training) patches_ = Buffer(spec_.compute, images * count, depth);
    parallel_for(images, [&](int64_t image) {
      const Buffer patches = patches_.rows_or_scratch({image * count, count}, spec_.compute, depth);
      const Matrix tokens = y.slice({image * tokens_, tokens_});
      gather(x.slice({image * side, side}), patches);
      spec_.projection.forward(patches, tokens.slice(of_patches));
      copy(spec_.table.slice(leading), tokens.slice(leading));
      add_branch(spec_.table.slice(of_patches), tokens.slice(of_patches), {}, tokens.slice(of_patches));
      if (spec_.dropout.rate > 0) copy(tokens, tokens, spec_.dropout.from(image * tokens_));
    });
  }

  void backward(const Matrix& /*x*/, const Matrix& dy, const Matrix& dx) override {
    const int64_t images = dy.rows / tokens_;
    const int64_t count = patches_.rows / images;
    const int64_t leading = tokens_ - count;
    const Buffer d_patches(spec_.compute, patches_.rows, dy.cols);
    // Split by token, so that each row of the table's gradient has one writer.
    by_rows(tokens_, [&](Range part) {
      const int64_t first_patch = std::max(part.first, leading);
      const int64_t patch_count = std::max<int64_t>(0, part.first + part.count - first_patch);
      const Matrix d_table = spec_.table_grad.slice(part);
      for (int64_t image = 0; image < images; ++image) {
        const int64_t row = image * tokens_;
        add_branch(d_table, dy.slice({row + part.first, part.count}), {.dropout = spec_.dropout.from(row + part.first)},
                   d_table);
        copy(dy.slice({row + first_patch, patch_count}),
             d_patches.slice({image * count + first_patch - leading, patch_count}),
             spec_.dropout.from(row + first_patch));
      }
    });
    if (dx)
      for_each_tile(dx.rows, [&](Range rows) { spec_.projection.backward(d_patches.slice(rows), dx.slice(rows)); });
    spec_.projection.add_gradients(patches_, d_patches);
  }

 private:
  void gather(const Matrix& image, const Matrix& patches) const {
    if (image.type != Type::u8) {
      copy(image, patches);
      return;
    }
    const int64_t grid = image.rows / spec_.patch;
    const int64_t run = image.cols / grid;  // One row of one patch, in bytes.
    by_rows(grid, [&](Range bands) {
      const Buffer roomy(Type::u8, grid, patches.cols + kShortRun);
      const Matrix raw = roomy.columns({0, patches.cols});
      for (int64_t band = bands.first; band < bands.first + bands.count; ++band) {
        for (int64_t line = 0; line < spec_.patch; ++line) {
          const uint8_t* from = image.row<uint8_t>(band * spec_.patch + line);
          for (int64_t i = 0; i < grid; ++i) {
            uint8_t* to = raw.row<uint8_t>(i) + line * run;
            if (run <= kShortRun && i * run + kShortRun <= image.cols) {
              std::memcpy(to, from + i * run, kShortRun);  // The next line overwrites the excess.
            } else {
              std::memcpy(to, from + i * run, run);
            }
          }
        }
        normalize_pixels(raw, spec_.scale.data(), spec_.shift.data(), patches.slice({band * grid, grid}));
      }
    });
  }

  EmbedSpec spec_;
  int64_t tokens_;
  Buffer patches_;  // [images * patches, patch * patch * channels]
};

}  // namespace

std::unique_ptr<Layer> make_embed(const EmbedSpec& spec) { return std::make_unique<Embed>(spec); }

}  // namespace vit::kernels
