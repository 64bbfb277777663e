#pragma once

#include <string>

namespace vit::kernels {

/// Makes oneDNN's cap on the instruction set (ONEDNN_MAX_CPU_ISA) hold for the vector kernels too.
void follow_isa_limit();

/// Whether the processor multiplies bf16 itself; anything else is slower than fp32.
bool has_native_bf16();

/// Whether it has matrix units (AMX), which oneDNN uses and vector code cannot match.
bool has_matrix_units();

/// Whether int8 products are summed in 32 bits throughout.
bool has_exact_int8();

/// The instruction set that the vector kernels run on.
std::string vector_target();

}  // namespace vit::kernels
