#pragma once

#include <optional>

#include "base/log.h"
#include "kernels/matrix.h"

namespace vit {

/// Of the matrix products. int8 is for the blocks' matrices, when predicting on a CPU; the rest is then as for `auto`.
/// fp16 is for GPUs that lack bf16.
enum class Precision : uint8_t { fp32, bf16, int8, fp16 };

/// Nothing for `auto`.
std::optional<Precision> parse_precision(const std::string& name);

/// Of one number in a product that is not int8.
constexpr int64_t bytes_of(Precision precision) { return precision == Precision::fp32 ? 4 : 2; }

/// What a CPU's products that are not int8 take.
kernels::Type compute_type(Precision precision);

/// Where and how a model runs, with nothing left to `auto`.
struct Machine {
  std::optional<int> gpu;
  Precision precision = Precision::fp32;
  int threads = 1;
  int64_t gpu_room = 0;  ///< Bytes that may be filled with images or tokens there.

  std::string device_name() const;
  const char* precision_name() const;
};

struct GpuRequest {
  std::optional<int> index;  ///< Nothing for this process's own.
  bool required = false;     ///< Otherwise the CPU will do, if it cannot be used.
};

struct Gpu {
  int index = 0;
  Precision fastest = Precision::fp32;
  int64_t room = 0;
};

/// Gives nothing if there is no such GPU.
using FindGpu = std::function<std::optional<Gpu>(const GpuRequest&)>;

/// Settles `auto`, and refuses what the machine lacks. `sharing_cpus` processes divide the CPUs between them.
Machine choose_machine(const RuntimeOptions& options, const FindGpu& find_gpu, const Log& log, int sharing_cpus = 1);

}  // namespace vit
