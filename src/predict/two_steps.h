#pragma once

#include "predict/predictor.h"

namespace vit {

/// As Predictor::rows of `quick`, a classifier in int8, but of `exact` where its rounding might have changed the class.
Extracted rows_in_two_steps(const Predictor& quick, const Predictor& exact, const Pictures& pictures);

}  // namespace vit
