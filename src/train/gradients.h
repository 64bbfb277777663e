#pragma once

#include "ops/model.h"
#include "train/ranks.h"

namespace vit {

/// Gives the trained parameters their gradients, as views of one buffer, and sums that over a run's processes: in
/// buckets, each as soon as the backward pass has left its layers.
class Gradients {
 public:
  Gradients(const Model& model, const Ranks& ranks, Precision precision);

  bool shared() const { return sums_ != nullptr; }

  /// What to run the backward pass from. In fp16, small gradients would vanish unless the loss were larger.
  Tensor scaled(const Tensor& loss) const { return loss_scale_.defined() ? loss.mul(loss_scale_) : loss; }

  /// The gradients of `layer` and of all above it are complete.
  void done_from(int64_t layer);

  /// Leaves every process with the sums, at their true scale.
  void finish();

  void clip(double largest_norm) const;
  void clear() const;

 private:
  struct Bucket {
    int64_t first_layer = 0;
    Range values;
  };

  void unscale() const;

  Tensor buffer_;
  Tensor loss_scale_;            // For fp16 alone.
  std::vector<Bucket> buckets_;  // From the head down.
  size_t started_ = 0;
  Sums* sums_;
};

}  // namespace vit
