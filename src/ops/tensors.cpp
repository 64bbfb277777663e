#include "ops/tensors.h"

#include <ATen/ATen.h>

#include "base/parallel.h"

#include "base/error.h"

namespace vit {

Array array_of(const Tensor& tensor) {
  const bool real = tensor.is_floating_point();
  const auto dense = std::make_shared<Tensor>(tensor.detach().to(at::kCPU, real ? at::kFloat : at::kLong).contiguous());
  return {real ? Array::Type::float32 : Array::Type::int64, dense->sizes().vec(), {dense, dense->const_data_ptr()}};
}

Arrays arrays_of(const StateDict& tensors) {
  Arrays arrays;
  for (const auto& [name, tensor] : tensors) arrays[name] = array_of(tensor);
  return arrays;
}

Tensor tensor_of(const Array& array) {
  if (array.type() == Array::Type::int8)
    fail("a tensor of shape {} holds int8, which has no place there", array.shape());
  const auto type = array.type() == Array::Type::float32 ? at::kFloat : at::kLong;
  if (array.size() == 0) return at::empty(array.shape(), type);
  return at::from_blob(const_cast<char*>(array.bytes().data()), array.shape(), [array](void*) {}, type);
}

Arrays snapshot(const StateDict& tensors) {
  Arrays arrays;
  for (const auto& [name, tensor] : tensors) arrays[name] = array_of(tensor).clone();
  return arrays;
}

Tensor to_device(const Tensor& tensor, c10::Device device) {
  return (device.is_cuda() ? tensor.pin_memory() : tensor).to(device, /*non_blocking=*/true);
}

Tensor stack_images(std::span<const Image> images, c10::Device device) {
  const Image& first = images.front();
  Tensor stack = at::empty({std::ssize(images), first.height, first.width, first.channels},
                           at::dtype(at::kByte).pinned_memory(device.is_cuda()));
  auto* to = stack.data_ptr<uint8_t>();
  parallel_for(std::ssize(images), [&](int64_t i) { std::ranges::copy(images[i].bytes(), to + i * first.size()); });
  return to_device(stack, device);
}

Image image_in(const Tensor& stack, int64_t index) {
  uint8_t* pixels = stack.data_ptr<uint8_t>() + index * stack.stride(0);
  return {stack.size(2), stack.size(1), stack.size(3), {std::shared_ptr<void>(), pixels}};
}

}  // namespace vit
