#pragma once

#include "engine/explain.h"

namespace vit {

/// The picture, dimmed where there is no evidence and glowing where there is most, as a JPEG.
std::string heat_map_jpeg(const Evidence& evidence);

}  // namespace vit
