#include "engine/runtime.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <mutex>

#include "base/error.h"
#include "base/log.h"
#include "base/ranks.h"
#include "base/text.h"
#include "kernels/cpu.h"

namespace vit {
namespace {

constexpr std::array kPrecisionNames{"fp32", "bf16", "int8"};

/// A card may be busy, full, or too old for the build.
c10::Device if_usable(c10::Device gpu, bool required) {
  try {
    at::ones({1}, at::device(gpu)).item();
    return gpu;
  } catch (const c10::Error& error) {
    const std::string cause = split(error.what_without_backtrace(), '\n')[0];
    if (required) fail("{} cannot be used: {}", gpu.str(), cause);
    log::warn("using the CPU, because {} cannot be used: {}", gpu.str(), cause);
    return at::kCPU;
  }
}

c10::Device choose_device(const std::string& name) {
  const int64_t gpus = name != "cpu" && at::hasCUDA() ? static_cast<int64_t>(at::getNumGPUs()) : 0;
  if (name == "cpu" || (name == "auto" && gpus == 0)) return at::kCPU;
  const auto index = name == "auto" || name == "cuda" ? ranks::place().local_rank % std::max<int64_t>(1, gpus)
                                                      : parse_integer(name.starts_with("cuda:") ? name.substr(5) : "");
  if (!index || *index < 0) fail<UsageError>("unknown device `{}`; use auto, cpu, cuda or cuda:N", name);
  if (*index >= gpus) {
    fail<UsageError>("--device {}: {} CUDA device is available to this build; use --device cpu", name,
                     gpus == 0 ? "no" : "no such");
  }
  return if_usable({at::kCUDA, static_cast<c10::DeviceIndex>(*index)}, name != "auto");
}

/// Older cards emulate bf16, slowly. LibTorch's CPU headers cannot ask a card for its generation, but its flash
/// attention runs on the same cards as native bf16: Ampere and later.
bool gpu_multiplies_bf16(c10::Device device) {
  try {
    const at::Tensor heads = at::zeros({1, 1, 8, 64}, at::device(device).dtype(at::kBFloat16));
    at::_scaled_dot_product_flash_attention(heads, heads, heads);
    return true;
  } catch (const c10::Error&) {
    return false;
  }
}

ops::Precision choose_precision(const std::string& name, c10::Device device) {
  const bool native = device.is_cpu() ? kernels::has_native_bf16() : gpu_multiplies_bf16(device);
  if (name == "auto") return native ? ops::Precision::bf16 : ops::Precision::fp32;
  const auto* found = std::ranges::find(kPrecisionNames, name);
  if (found == kPrecisionNames.end())
    fail<UsageError>("unknown precision `{}`; use auto, {}", name, fmt::join(kPrecisionNames, ", "));
  if (name == "int8" && !device.is_cpu()) fail<UsageError>("--precision int8 is for the CPU; add --device cpu");
  if (name == "bf16" && !native) log::warn("this processor has no bf16 arithmetic, so fp32 would be much faster");
  return static_cast<ops::Precision>(found - kPrecisionNames.begin());
}

}  // namespace

const char* Runtime::precision_name() const { return kPrecisionNames.at(static_cast<size_t>(precision)); }

std::string Runtime::summary() const {
  return fmt::format(
      "{}, {}, {}{} thread{}, {}", device.str(), precision_name(),
      ranks::count() > 1 ? fmt::format("{} processes of ", ranks::count()) : "", thread_count(),
      thread_count() == 1 ? "" : "s",
      ops::is_tuned(device, pass()) ? fmt::format("tuned kernels ({})", kernels::vector_target()) : "ATen");
}

Runtime start_runtime(const RuntimeOptions& options) {
  constexpr int kMostThreads = 1024;
  if (options.threads < 0 || options.threads > kMostThreads)
    fail<UsageError>("--threads must be from 1 to {}", kMostThreads);
  static std::once_flag once;
  std::call_once(once, kernels::follow_isa_limit);
  set_thread_count(options.threads > 0 ? options.threads : std::max(1, usable_cpus() / ranks::place().sharing_cpus));
  at::set_num_threads(thread_count());
  const c10::Device device = choose_device(lowercase(options.device));
  if (device.is_cuda()) at::globalContext().setAllowTF32CuDNN(false);  // fp32 means fp32.
  return {device, choose_precision(lowercase(options.precision), device)};
}

Runtime shared_with_all_ranks(Runtime own) {
  if (ranks::on_any(own.device.is_cpu()) && !own.device.is_cpu())
    fail<UsageError>("some of the processes have a GPU and some do not; add --device cpu");
  if (ranks::on_any(own.precision == ops::Precision::fp32)) own.precision = ops::Precision::fp32;
  ranks::sums_on(own.device.index());  // Whatever keeps the GPUs from talking is better known now.
  return own;
}

}  // namespace vit
