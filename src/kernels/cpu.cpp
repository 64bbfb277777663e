#include "kernels/cpu.h"

#include <hwy/targets.h>

#include <dnnl.hpp>

namespace vit::kernels {
namespace {

[[maybe_unused]] bool has(dnnl::cpu_isa isa) {
  const auto bits = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
}

}  // namespace

void follow_isa_limit() {
#if HWY_ARCH_X86
  // Better targets have lower bits.
  if (!has(dnnl::cpu_isa::avx512_core)) hwy::DisableTargets((has(dnnl::cpu_isa::avx2) ? HWY_AVX2 : HWY_SSE4) - 1);
#endif
}

bool has_native_bf16() {
#if HWY_ARCH_X86
  return has(dnnl::cpu_isa::avx512_core_bf16);
#else
  return false;
#endif
}

std::string vector_target() {
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  return hwy::TargetName(targets & -targets);
}

}  // namespace vit::kernels
