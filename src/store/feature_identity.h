#pragma once

#include <functional>

#include "image/preprocess.h"
#include "model/architecture.h"
#include "weights/array.h"

namespace vit {

/// Stands for all that a model's features depend on, beside the picture's file. `features_of` takes one input of the
/// model and gives its row.
uint64_t identity_of_features(const Architecture& model, const Arrays& weights, const Preprocessor& preprocessor,
                              const std::function<Array(const Image&)>& features_of);

}  // namespace vit
