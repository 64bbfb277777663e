#pragma once

#include "kernels/matrix.h"

// The one product that does not go through oneDNN. Gradients sum over tokens, which are the rows of both operands.
// oneDNN first transposes one of them, and waits for memory while it does; this kernel needs no transpose, and fetches
// the next rows while it multiplies.

namespace vit::kernels {

/// Whether sum_outer_products is the faster way on this processor, for operands of this type.
bool has_outer_products(Type type);

/// c = a^T b, or c += a^T b for fp32 c. With `column_sums`, also adds the sums of a's columns to it.
void sum_outer_products(const Matrix& a, const Matrix& b, const Matrix& c, bool accumulate,
                        float* column_sums = nullptr);

}  // namespace vit::kernels
