#pragma once

#include <string>

#include "image/preprocess.h"

namespace vit {

/// Where in a picture a model found what it predicts.
struct Evidence {
  Image picture;
  View view;
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<float> heat;  ///< [rows, columns] over the model's input, from 0 to 1.
};

/// The picture, dimmed where there is no evidence and glowing where there is most, as a JPEG.
std::string heat_map_jpeg(const Evidence& evidence);

}  // namespace vit
