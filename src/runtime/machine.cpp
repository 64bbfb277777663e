#include "runtime/machine.h"

#include <array>
#include <mutex>

#include "base/error.h"
#include "base/resources.h"
#include "base/text.h"
#include "kernels/cpu.h"

namespace vit {
namespace {

constexpr std::array kPrecisionNames{"fp32", "bf16", "int8", "fp16"};
constexpr int kMostThreads = 1024;
constexpr int64_t kMostGpus = 128;

GpuRequest parse_gpu(const std::string& name) {
  if (name == "auto" || name == "cuda") return {.required = name == "cuda"};
  const int64_t index = parse_integer(name.starts_with("cuda:") ? name.substr(5) : "").value_or(-1);
  if (index < 0) fail<UsageError>("unknown device `{}`; use auto, cpu, cuda or cuda:N", name);
  return {static_cast<int>(std::min(index, kMostGpus)), /*required=*/true};
}

std::optional<Gpu> choose_gpu(const std::string& name, bool wants_int8, const FindGpu& find_gpu) {
  if (name == "cpu" || (name == "auto" && wants_int8)) return std::nullopt;
  const GpuRequest request = parse_gpu(name);
  if (wants_int8) fail<UsageError>("--precision int8 is for the CPU; add --device cpu");
  const std::optional<Gpu> gpu = find_gpu(request);
  if (!gpu && request.required)
    fail<UsageError>("--device {}: no such CUDA device is available to this build; use --device cpu", name);
  return gpu;
}

Precision fastest_on_cpu() { return kernels::has_native_bf16() ? Precision::bf16 : Precision::fp32; }

}  // namespace

std::optional<Precision> parse_precision(const std::string& name) {
  if (name == "auto") return std::nullopt;
  const auto* found = std::ranges::find(kPrecisionNames, name);
  if (found == kPrecisionNames.end())
    fail<UsageError>("unknown precision `{}`; use auto, {}", name, fmt::join(kPrecisionNames, ", "));
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

kernels::Type compute_type(Precision precision) {
  return precision != Precision::fp32 && kernels::has_native_bf16() ? kernels::Type::bf16 : kernels::Type::f32;
}

std::string Machine::device_name() const { return gpu ? fmt::format("cuda:{}", *gpu) : "cpu"; }

const char* Machine::precision_name() const { return kPrecisionNames.at(static_cast<size_t>(precision)); }

Machine choose_machine(const RuntimeOptions& options, const FindGpu& find_gpu, const Log& log, int sharing_cpus) {
  if (options.threads < 0 || options.threads > kMostThreads)
    fail<UsageError>("--threads must be from 1 to {}", kMostThreads);
  static std::once_flag once;
  std::call_once(once, kernels::follow_isa_limit);

  const std::optional<Precision> asked = parse_precision(lowercase(options.precision));
  const std::optional<Gpu> gpu = choose_gpu(lowercase(options.device), asked == Precision::int8, find_gpu);
  const Precision fastest = gpu ? gpu->fastest : fastest_on_cpu();
  Machine machine{.precision = asked.value_or(fastest),
                  .threads = options.threads > 0 ? options.threads : usable_cpus(sharing_cpus)};
  if (gpu) {
    machine.gpu = gpu->index;
    machine.gpu_room = gpu->room;
  }
  const bool lacks_bf16 = asked == Precision::bf16 && fastest != Precision::bf16;
  if (lacks_bf16 || (asked == Precision::fp16 && !gpu)) {
    machine.precision = fastest;
    log.warn("this processor has no {} arithmetic, so it uses {}, which is much faster there",
             lowercase(options.precision), machine.precision_name());
  }
  return machine;
}

}  // namespace vit
