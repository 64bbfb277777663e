#pragma once

#include "kernels/linear.h"
#include "runtime/extract.h"
#include "weights/familiarity.h"

namespace vit {

/// `both` gives a model's outputs and then its features. The result gives the outputs and then one more number: how
/// unfamiliar the picture is.
Encoder with_unfamiliarity(const Encoder& both, const Familiarity& familiarity);

}  // namespace vit
