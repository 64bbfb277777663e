#include "runtime/network.h"

#include "model/forward.h"
#include "runtime/kernel_backend.h"

namespace vit {

Network::Network(Architecture architecture, const Arrays& weights, Precision precision, const Image& typical)
    : architecture_(std::move(architecture)),
      weights_(prepare_weights(architecture_, ParameterArrays(architecture_, weights), precision, typical)) {}

Encoders Network::encoders() const {
  const auto encoder = [this](int64_t width, auto stage) {
    const auto encode = [this, stage](std::span<const Image> images, std::span<const int64_t> /*indices*/) {
      KernelBackend backend(weights_);
      const kernels::Buffer rows = (Forward(architecture_, backend).*stage)(stacked_pixels(images));
      return Array({rows.rows, rows.cols}, std::vector(rows.row(0), rows.row(rows.rows)));
    };
    return Encoder{width, {architecture_.layout().tokens(), /*on_gpu=*/false}, encode};
  };
  return {encoder(architecture_.settings.feature_dim(), &Forward<KernelBackend>::features),
          encoder(architecture_.outputs, &Forward<KernelBackend>::outputs)};
}

}  // namespace vit
