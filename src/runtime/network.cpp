#include "runtime/network.h"

#include "model/forward.h"
#include "runtime/kernel_backend.h"

namespace vit {
namespace {

/// The last block's rounding would depend on the images beside it and on the threads, so each image goes through it
/// alone. Features that were kept are then the same as new ones.
kernels::Buffer features_of(const Architecture& model, const Forward<KernelBackend>& forward,
                            const kernels::Buffer& pixels) {
  const int64_t last = model.depth() - 1;
  const auto [all, layout] = forward.blocks(forward.embed(pixels), 0, last);
  const kernels::Buffer features = zeros(all.rows / layout.tokens(), model.settings.feature_dim());
  const ThreadLimit alone(1);
  for (int64_t image = 0; image < features.rows; ++image) {
    const kernels::Buffer own = zeros(layout.tokens(), all.cols);
    kernels::copy(all.slice({image * own.rows, own.rows}), own);
    kernels::copy(forward.pool(forward.blocks({own, layout}, last, last + 1)), features.slice({image, 1}));
  }
  return features;
}

}  // namespace

Network::Network(Architecture architecture, const Arrays& weights, Precision precision,
                 const Quantizations& quantizations)
    : architecture_(std::move(architecture)),
      weights_(prepare_weights(architecture_, ParameterArrays(architecture_, weights), precision, quantizations)) {}

Encoders Network::encoders() const {
  const auto encoder = [this](int64_t width, auto stage) {
    const auto encode = [this, stage](std::span<const Image> images, std::span<const int64_t> /*indices*/) {
      KernelBackend backend(weights_);
      const kernels::Buffer rows = stage(Forward(architecture_, backend), stacked_pixels(images));
      return Array({rows.rows, rows.cols}, std::vector(rows.row(0), rows.row(rows.rows)));
    };
    return Encoder{width, {architecture_.layout().tokens(), /*on_gpu=*/false}, encode};
  };
  return {
      encoder(architecture_.settings.feature_dim(),
              [this](const auto& forward, const auto& pixels) { return features_of(architecture_, forward, pixels); }),
      encoder(architecture_.outputs, [](const auto& forward, const auto& pixels) { return forward.outputs(pixels); }),
      encoder(architecture_.outputs + architecture_.settings.feature_dim(),
              [](const auto& forward, const auto& pixels) { return forward.outputs_and_features(pixels); })};
}

}  // namespace vit
