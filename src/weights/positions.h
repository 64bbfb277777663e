#pragma once

#include "config/settings.h"
#include "weights/array.h"

namespace vit {

/// The tensor of that name. Throws unless it is there, with so many dimensions.
Array required(const Arrays& weights, const std::string& name, int64_t dimensions);

/// Libraries differ in which leading tokens have positions. Moves foreign weights to this model's way.
void align_positions(Arrays& weights, const ModelSettings& settings);

/// The side of the square grid of patches that the weights have positions for.
int64_t grid_of_positions(const Arrays& weights, const ModelSettings& settings);

/// The weights with their positions resized to the image size of `settings`, as the model's own library would.
Arrays with_fitted_positions(Arrays weights, const ModelSettings& settings);

}  // namespace vit
