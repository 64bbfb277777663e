#include "kernels/cpu.h"

#include <hwy/targets.h>

#include <dnnl.hpp>

namespace vit::kernels {
namespace {

bool has(dnnl::cpu_isa isa) {
  static const auto available = static_cast<unsigned>(dnnl::get_effective_cpu_isa());
  return HWY_ARCH_X86 != 0 && (available & static_cast<unsigned>(isa)) == static_cast<unsigned>(isa);
}

}  // namespace

void follow_isa_limit() {
#if HWY_ARCH_X86
  // Better targets have lower bits.
  if (!has(dnnl::cpu_isa::avx512_core)) hwy::DisableTargets((has(dnnl::cpu_isa::avx2) ? HWY_AVX2 : HWY_SSE4) - 1);
#endif
}

bool has_native_bf16() { return has(dnnl::cpu_isa::avx512_core_bf16); }

bool has_matrix_units() { return has(dnnl::cpu_isa::avx512_core_amx); }

bool has_exact_int8() {
  return HWY_ARCH_X86 == 0 || has(dnnl::cpu_isa::avx512_core_vnni) || has(dnnl::cpu_isa::avx2_vnni);
}

std::string vector_target() {
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  hwy::GetChosenTarget().Update(targets);  // Asking has made Highway forget any limit.
  return hwy::TargetName(targets & -targets);
}

}  // namespace vit::kernels
