#pragma once

#include "kernels/layers.h"

namespace vit::kernels {

/// The embedding. Its steps are public so that a next layer can take each image's tokens, and hand back their gradient,
/// while they are in cache.
class Embed : public Layer {
 public:
  explicit Embed(const EmbedSpec& spec) : spec_(spec), tokens_(spec.table.rows) {}

  void forward(const Matrix& x, const Matrix& y, bool training) override;
  void backward(const Matrix& x, const Matrix& dy, const Matrix& dx) override;

  void begin(const Matrix& x, int64_t images, bool training);
  void write_tokens(const Matrix& x, int64_t image, const Matrix& tokens) const;

  /// The first token must be a leading one. `out` and `grad` are [images, width].
  void write_first_tokens(const Matrix& out) const;
  void take_first_gradients(const Matrix& grad) const;

  /// Calls work(part, images) once on each thread, which gives take_gradients those images' under that number.
  void share_backward(int64_t images, const std::function<void(int64_t, Range)>& work);
  void take_gradients(int64_t part, Range images, const Matrix& dy, const Matrix& dx);

 private:
  /// Where one thread adds its gradients: the first in the parameters' own, the others in `memory`.
  struct Sums {
    Linear projection;
    Matrix table;
    Buffer memory;
  };

  void gather(const Matrix& image, const Matrix& patches) const;
  Sums& sums_of(int64_t part);
  void add_up_parts() const;

  EmbedSpec spec_;
  int64_t tokens_;
  int64_t input_rows_ = 0;  // Per image.
  int64_t patch_count_ = 0;
  Buffer patches_;  // [images * patches, patch * patch * channels]
  std::vector<Sums> sums_;
};

}  // namespace vit::kernels
