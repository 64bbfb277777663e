#pragma once

#include <span>

#include "dataset/sample.h"
#include "image/augment.h"
#include "ops/tensors.h"

namespace vit {

/// Training images in a GPU's memory, augmented there a batch at a time. A step then sends only the random choices,
/// which are the CPU's own, so the views are the same but for rounding and the noise in erased boxes.
class DeviceImages {
 public:
  /// Nothing if the images differ in size or need more than `most_bytes`.
  static std::optional<DeviceImages> upload(std::span<const Sample> samples,
                                            const std::function<Image(const Sample&)>& image_of, int64_t most_bytes,
                                            c10::Device device);

  /// uint8 [views, height, width, channels], for images by hash. It has no TrivialAugment.
  Tensor augmented(std::span<const std::pair<uint64_t, Random>> wanted, Size size, Interpolation interpolation,
                   const AugmentSettings& augment) const;

 private:
  Tensor images_;  // uint8 [images, height, width, channels]
  std::unordered_map<uint64_t, int64_t> row_of_;
};

/// As Mix::apply, for each view and its partner.
Tensor mixed(const Tensor& views, const Tensor& partners, const Mix& mix);

}  // namespace vit
