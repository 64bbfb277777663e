#include "ops/device.h"

#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>

#include "base/error.h"
#include "base/text.h"
#include "ops/cuda_calls.h"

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

/// Older cards emulate the narrow types, slowly: bf16 came with Ampere, and fast fp16 with Volta.
Precision fastest_precision(int generation) {
  if (generation >= 8) return Precision::bf16;
  return generation == 7 ? Precision::fp16 : Precision::fp32;
}

}  // namespace

std::optional<Gpu> find_gpu(const GpuRequest& request, int local_rank, const Log& log) {
  const int count = at::hasCUDA() ? static_cast<int>(at::getNumGPUs()) : 0;
  const int index = request.index.value_or(local_rank % std::max(1, count));
  if (index >= count) return std::nullopt;
  const c10::Device gpu = device_of({.gpu = index});
  if (!is_usable(gpu, request.required, log)) return std::nullopt;
  at::globalContext().setAllowTF32CuDNN(false);  // fp32 means fp32.
  // cuDNN's attention plans anew for each shape, and some versions are wrong for a single query.
  at::globalContext().setSDPUseCuDNN(false);
  at::accelerator::setDeviceIndex(gpu.index());
  const auto [free, total] = at::accelerator::getMemoryInfo(gpu.index());
  // The rest is for the model and its activations. Only a card that is half full already gives less.
  return Gpu{index, fastest_precision(cuda::generation_of(gpu)), static_cast<int64_t>(std::min(total / 4, free / 2))};
}

c10::Device device_of(const Machine& machine) {
  return machine.gpu ? c10::Device(at::kCUDA, static_cast<c10::DeviceIndex>(*machine.gpu)) : at::kCPU;
}

}  // namespace vit
