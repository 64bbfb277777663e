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

bool has_only_reference_products(bool in_int8) {
  if (HWY_ARCH_X86 != 0) return false;
  using Element = dnnl::memory::data_type;
  const auto square = [](Element type) { return dnnl::memory::desc({256, 256}, type, dnnl::memory::format_tag::any); };
  const dnnl::matmul::primitive_desc plan(dnnl::engine(dnnl::engine::kind::cpu, 0),
                                          square(in_int8 ? Element::u8 : Element::f32),
                                          square(in_int8 ? Element::s8 : Element::f32), square(Element::f32));
  return std::string_view(plan.impl_info_str()).contains("ref");
}

std::string vector_target() {
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  hwy::GetChosenTarget().Update(targets);  // Asking has made Highway forget any limit.
  return hwy::TargetName(targets & -targets);
}

}  // namespace vit::kernels
