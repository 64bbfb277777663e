#pragma once

#include "vit/error.h"
#include "vit/results.h"

namespace vit {

/// Where features are kept between commands, how much of the disk they take, and how much they may.
VIT_API Description describe_cache();

/// Removes them. Commands that are running go on unharmed.
VIT_API void clear_cache();

}  // namespace vit
