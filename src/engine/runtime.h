#pragma once

#include "ops/ops.h"
#include "vit/options.h"

namespace vit {

struct Runtime {
  c10::Device device = at::kCPU;
  ops::Precision precision = ops::Precision::fp32;

  ops::Pass pass() const { return {.precision = precision}; }
  const char* precision_name() const;
  /// Such as "cpu, bf16, 2 threads, tuned kernels (AVX2)".
  std::string summary() const;
};

/// Settles `auto`, refuses what the machine lacks, and sets the process's thread count.
Runtime start_runtime(const RuntimeOptions& options);

/// The processes of one run need the same kind of device, and take the highest of their precisions.
Runtime shared_with_all_ranks(Runtime own);

}  // namespace vit
