#include <algorithm>
#include <cstring>

#include "kernels/layers.h"
#include "kernels/steps.h"

namespace vit::kernels {
namespace {

/// Pixels per task: enough to repay the calls, and few enough that their unfolded windows stay in cache.
constexpr int64_t kMostPixels = 1024;

/// A 3x3 window moves by 2 over an image with a border of 1, so only the top and the left windows reach outside.
class Windows {
 public:
  Windows(int64_t height, int64_t width) : height_(height), width_(width) {}

  /// Calls visit(window, first slot, first pixel, count) for each row of each window of the images in `pixels` rows.
  /// A window's slots count through its 9 pixels.
  template <class Visit>
  void for_each_run(int64_t pixels, const Visit& visit) const {
    const int64_t across = width_ / 2;
    for (int64_t line = 0; line < pixels / width_ / 2; ++line) {  // Output lines, through all the images.
      for (int64_t down = line % (height_ / 2) == 0 ? 1 : 0; down < 3; ++down) {
        const int64_t start = (2 * line + down - 1) * width_;
        visit(line * across, 3 * down + 1, start, 2);
        for (int64_t x = 1; x < across; ++x) visit(line * across + x, 3 * down, start + 2 * x - 1, 3);
      }
    }
  }

  /// `image` is dense [pixels, channels]; `windows` is [pixels / 4, 9 * channels].
  void unfold(const Matrix& image, const Matrix& windows) const {
    const int64_t pixel_bytes = image.cols * size_of(image.type);
    const int64_t stride = windows.stride * size_of(image.type);
    const auto* from = static_cast<const std::byte*>(image.data);
    auto* to = static_cast<std::byte*>(windows.data);
    std::memset(to, 0, windows.rows * stride);
    for_each_run(image.rows, [&](int64_t window, int64_t slot, int64_t pixel, int64_t count) {
      std::memcpy(to + window * stride + slot * pixel_bytes, from + pixel * pixel_bytes, count * pixel_bytes);
    });
  }

  /// The transpose of unfold, in fp32.
  void fold(const Matrix& windows, const Matrix& image) const {
    std::fill_n(image.row(0), image.rows * image.cols, 0.0F);
    for_each_run(image.rows, [&](int64_t window, int64_t slot, int64_t pixel, int64_t count) {
      const float* from = windows.row(window) + slot * image.cols;
      float* to = image.row(pixel);
      for (int64_t i = 0; i < count * image.cols; ++i) to[i] += from[i];
    });
  }

 private:
  int64_t height_;
  int64_t width_;
};

/// Rows with no padding between them.
Matrix packed_view(const Buffer& memory, int64_t cols) {
  return {memory.data, memory.type, memory.cols / cols, cols, cols};
}

class StemStage : public Layer {
 public:
  explicit StemStage(const StemSpec& spec)
      : spec_(spec),
        width_(spec.kernel.weight.rows),
        channels_(spec.kernel.weight.cols / 9),
        pixels_(spec.height * spec.width / 4),
        windows_(spec.height, spec.width),
        norm_(spec.norm, {}, width_) {}

  void forward(const Matrix& x, const Matrix& y, bool training) override {
    const int64_t images = y.rows / pixels_;
    const int64_t pixels_in_row = x.type == Type::u8 ? spec_.width : 1;
    expect_shape("a convolution's input", x, images * 4 * pixels_ / pixels_in_row, pixels_in_row * channels_);
    expect_shape("a convolution's output", y, images * pixels_, width_);
    if (training) {
      unfolded_ = Buffer(spec_.compute, y.rows, 9 * channels_);
      convolved_ = Buffer(Type::f32, y.rows, width_);
    }
    for_each_part(y.rows, [&](Range rows) {
      const Buffer memory(spec_.compute, 1, 4 * rows.count * channels_);
      const Buffer unfolded = unfolded_.rows_or_scratch(rows, spec_.compute, 9 * channels_);
      const Buffer convolved = convolved_.rows_or_scratch(rows, Type::f32, width_);
      const Buffer normed(spec_.compute, rows.count, width_);
      // Whole lines are converted at a time, since a pixel is shorter than a vector.
      const Matrix lines = packed_view(memory, spec_.width * channels_);
      const Matrix source =
          Matrix{x.data, x.type, 0, lines.cols, lines.cols}.slice({4 * rows.first / spec_.width, lines.rows});
      if (x.type == Type::u8) {
        normalize_pixels(source, spec_.scale.data(), spec_.shift.data(), lines);
      } else {
        copy(source, lines);
      }
      windows_.unfold(packed_view(memory, channels_), unfolded);
      spec_.kernel.forward(unfolded, convolved);
      layer_norm(convolved, spec_.norm, normed);
      activate(normed, Activation::gelu, {}, normed);
      copy(normed, y.slice(rows));
    });
  }

  void backward(const Matrix& /*x*/, const Matrix& dy, const Matrix& dx) override {
    const Buffer d_convolved(spec_.compute, dy.rows, width_);
    for_each_part(dy.rows, [&](Range rows) {
      const Buffer normed(spec_.compute, rows.count, width_);
      const Buffer d_normed(Type::f32, rows.count, width_);
      const Matrix grad = d_convolved.slice(rows);
      norm_.normalize(convolved_, rows, normed);
      copy(dy.slice(rows), grad);
      activate_backward(normed, Activation::gelu, {}, grad);
      copy(grad, d_normed);
      norm_.normalize_backward(convolved_, rows, d_normed, {}, convolved_);
      copy(convolved_.slice(rows), grad);
      if (!dx) return;
      const Buffer d_unfolded(Type::f32, rows.count, 9 * channels_);
      spec_.kernel.backward(grad, d_unfolded);
      windows_.fold(d_unfolded, dx.slice({4 * rows.first, 4 * rows.count}));
    });
    spec_.kernel.add_gradients(unfolded_, d_convolved);
    norm_.finish_backward();
  }

 private:
  void for_each_part(int64_t rows, const std::function<void(Range)>& steps) const {
    parallel_ranges(rows / pixels_, std::max<int64_t>(1, kMostPixels * 32 / width_ / pixels_),
                    [&](Range images) { steps({images.first * pixels_, images.count * pixels_}); });
  }

  StemSpec spec_;
  int64_t width_;
  int64_t channels_;
  int64_t pixels_;  // Of one output image.
  Windows windows_;
  Residual norm_;
  Buffer unfolded_;   // [rows, 9 * channels]
  Buffer convolved_;  // [rows, width]
};

}  // namespace

std::unique_ptr<Layer> make_stem_stage(const StemSpec& spec) { return std::make_unique<StemStage>(spec); }

}  // namespace vit::kernels
