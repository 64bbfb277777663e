#include "train/gradients.h"

#include <ATen/ATen.h>

#include <ranges>

namespace vit {
namespace {

constexpr int64_t kAlignment = 64;
/// Smaller transfers spend their time on latency.
constexpr int64_t kFewestInBucket = int64_t{1} << 18;

constexpr double kFirstLossScale = 1024;
/// The scale doubles over so many steps without an overflow.
constexpr double kStepsToDouble = 500;

}  // namespace

Gradients::Gradients(const Model& model, const Ranks& ranks, Precision precision)
    : sums_(ranks.sums_on(model.device().index())) {
  const std::vector<ParameterId> trained = model.trained_parameters();
  int64_t size = 0;
  for (const ParameterId id : trained) size += round_up(model.tensor(id).numel(), kAlignment);
  buffer_ = at::zeros({size}, at::device(model.device()));
  if (precision == Precision::fp16) loss_scale_ = at::full({}, kFirstLossScale, buffer_.options());

  int64_t offset = 0;
  for (const ParameterId id : trained | std::views::reverse) {
    const Parameter& parameter = model.architecture().parameters[id];
    const Tensor& weight = model.tensor(id);
    weight.mutable_grad() = buffer_.as_strided(weight.sizes(), weight.strides(), offset);
    if (buckets_.empty() ||
        (buckets_.back().values.count >= kFewestInBucket && buckets_.back().first_layer != parameter.layer))
      buckets_.push_back({.values = {offset, 0}});
    offset += round_up(weight.numel(), kAlignment);
    buckets_.back().first_layer = parameter.layer;
    buckets_.back().values.count = offset - buckets_.back().values.first;
  }
}

void Gradients::done_from(int64_t layer) {
  for (; shared() && started_ < buckets_.size() && buckets_[started_].first_layer >= layer; ++started_) {
    const Range values = buckets_[started_].values;
    sums_->start({buffer_.data_ptr<float>() + values.first, static_cast<size_t>(values.count)});
  }
}

void Gradients::finish() {
  done_from(0);
  if (shared()) sums_->finish();
  started_ = 0;
  if (loss_scale_.defined()) unscale();
}

/// A step that overflows loses its gradients and halves the scale. The device decides, so the host need not wait.
void Gradients::unscale() const {
  const Tensor overflowed = buffer_.sum().isfinite().logical_not();
  buffer_.div_(loss_scale_).masked_fill_(overflowed, 0);
  loss_scale_.mul_(at::where(overflowed, 0.5, std::exp2(1 / kStepsToDouble)));
}

void Gradients::clip(double largest_norm) const {
  buffer_.mul_((largest_norm / (at::dot(buffer_, buffer_).sqrt() + 1e-6)).clamp_max(1));
}

void Gradients::clear() const { buffer_.zero_(); }

}  // namespace vit
