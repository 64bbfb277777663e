#pragma once

#include <ATen/core/Tensor.h>

#include "image/image.h"
#include "weights/array.h"

// Between LibTorch's tensors and the rest of the program.

namespace vit {

using at::Tensor;

/// Tensors by name.
using StateDict = std::map<std::string, Tensor>;

/// A float32 or int64 tensor's elements. They are shared where they can be, so the tensor must not change meanwhile.
Array array_of(const Tensor& tensor);
Arrays arrays_of(const StateDict& tensors);

/// A view, which must not be written to.
Tensor tensor_of(const Array& array);

/// Copies, on the CPU.
Arrays snapshot(const StateDict& tensors);

/// A CPU tensor on `device`. It goes through pinned memory, so that the caller does not wait for the work queued there.
Tensor to_device(const Tensor& tensor, c10::Device device);

/// uint8 [images, height, width, channels].
Tensor stack_images(std::span<const Image> images, c10::Device device = at::kCPU);

/// A view of one image of such a stack, which must outlive it.
Image image_in(const Tensor& stack, int64_t index);

}  // namespace vit
