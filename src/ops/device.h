#pragma once

#include <c10/core/Device.h>

#include "runtime/machine.h"

namespace vit {

/// For choose_machine. A process's own GPU is that of its `local_rank`.
std::optional<Gpu> find_gpu(const GpuRequest& request, int local_rank, const Log& log);

c10::Device device_of(const Machine& machine);

}  // namespace vit
