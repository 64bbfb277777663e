#pragma once

#include <optional>
#include <span>

#include "base/parallel.h"
#include "data/image.h"
#include "model/vit.h"

namespace vit {

/// uint8 [images, side, side, channels].
Tensor stack_images(std::span<const Image> images);

/// A view of one image of such a stack, which must outlive it.
Image image_in(const Tensor& stack, int64_t index);

/// Calls work(group) for groups that cover `count` images, with no autograd. On a CPU each thread takes its own groups
/// through everything, so that one thread's decoding overlaps another's model and no step waits for a slower thread.
void for_each_group(const Vit& model, int64_t count, const std::function<void(Range)>& work);

/// compute(images) for each image that load(index) gives, as one row of `width` each. An image that it does not give
/// gets zeros.
Tensor map_images(const Vit& model, int64_t count, int64_t width,
                  const std::function<std::optional<Image>(int64_t)>& load,
                  const std::function<Tensor(const Tensor&)>& compute);

}  // namespace vit
