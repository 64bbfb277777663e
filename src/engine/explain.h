#pragma once

#include "engine/predictor.h"

namespace vit {

/// Where in a picture a model found the class that it predicts.
struct Evidence {
  Image picture;
  View view;
  int64_t grid = 0;
  std::vector<float> heat;  ///< [grid, grid] over the model's input, from 0 to 1.
};

Evidence find_evidence(const Predictor& predictor, const Image& picture, int64_t class_index);

}  // namespace vit
