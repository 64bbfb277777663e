#include "ops/device.h"

#include <ATen/ATen.h>

#include "base/error.h"
#include "base/text.h"

namespace vit {
namespace {

/// A card may be busy, full, or too old for the build.
bool is_usable(c10::Device gpu, bool required, const Log& log) {
  try {
    at::ones({1}, at::device(gpu)).item();
    return true;
  } catch (const c10::Error& error) {
    const std::string cause = split(error.what_without_backtrace(), '\n')[0];
    if (required) fail("{} cannot be used: {}", gpu.str(), cause);
    log.warn("using the CPU, because {} cannot be used: {}", gpu.str(), cause);
    return false;
  }
}

/// Older cards emulate bf16, slowly. LibTorch's CPU headers cannot ask a card for its generation, but its flash
/// attention runs on the same cards as native bf16: Ampere and later.
bool multiplies_bf16(c10::Device gpu) {
  try {
    const at::Tensor heads = at::zeros({1, 1, 8, 64}, at::device(gpu).dtype(at::kBFloat16));
    at::_scaled_dot_product_flash_attention(heads, heads, heads);
    return true;
  } catch (const c10::Error&) {
    return false;
  }
}

}  // namespace

std::optional<Gpu> find_gpu(const GpuRequest& request, int local_rank, const Log& log) {
  const int count = at::hasCUDA() ? static_cast<int>(at::getNumGPUs()) : 0;
  const int index = request.index.value_or(local_rank % std::max(1, count));
  if (index >= count) return std::nullopt;
  const c10::Device gpu = device_of({.gpu = index});
  if (!is_usable(gpu, request.required, log)) return std::nullopt;
  at::globalContext().setAllowTF32CuDNN(false);  // fp32 means fp32.
  return Gpu{index, multiplies_bf16(gpu)};
}

c10::Device device_of(const Machine& machine) {
  return machine.gpu ? c10::Device(at::kCUDA, static_cast<c10::DeviceIndex>(*machine.gpu)) : at::kCPU;
}

}  // namespace vit
