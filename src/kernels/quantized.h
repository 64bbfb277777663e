#pragma once

#include "kernels/linear.h"

namespace vit::kernels {

/// `weight`, fp32 [out, in], for int8 products on inputs like `typical_input`: one scale per output for the weights,
/// and one range per row for the input, found as it arrives. Null where int8 would lose too much. The result holds its
/// own copy of all that it needs, `bias` included.
std::unique_ptr<Weights> quantize(const Matrix& weight, const float* bias, const Matrix& typical_input);

}  // namespace vit::kernels
