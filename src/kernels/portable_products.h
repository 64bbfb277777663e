#pragma once

#include "kernels/matmul.h"

// On other processors than x86, oneDNN has only its reference code for most of our products, unless it was built with
// a library for them. These take its place there.

namespace vit::kernels {

/// c = a b + bias, or with `accumulate` c += a b + bias, for one matrix of each. `bias` may be null. The arithmetic and
/// `c` are fp32, and the operands fp32, u8 or s8.
void multiply_portably(const Operand& a, const Operand& b, const float* bias, const Matrix& c, bool accumulate);

}  // namespace vit::kernels
