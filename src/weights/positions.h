#pragma once

#include "config/settings.h"
#include "weights/array.h"

namespace vit {

/// The tensor of that name. Throws unless it is there, with so many dimensions.
Array required(const Arrays& weights, const std::string& name, int64_t dimensions);

// In all of these, `trained_size` is the input that the positions are for. With `auto` their grid is a square.

/// Libraries differ in which leading tokens have positions. Moves foreign weights to this model's way.
void align_positions(Arrays& weights, const ModelSettings& settings, SizeOrAuto trained_size);

/// The grid of patches that the weights have positions for.
Size grid_of_positions(const Arrays& weights, const ModelSettings& settings, SizeOrAuto trained_size);

/// The weights with their positions resized to the image size of `settings`, as the model's own library would.
Arrays with_fitted_positions(Arrays weights, const ModelSettings& settings, SizeOrAuto trained_size = kAuto);

/// The reverse, for a library that keeps only square grids: the weights with positions along the longer side of
/// `settings`, both ways, which with_fitted_positions turns into the present ones.
Arrays with_square_positions(Arrays weights, const ModelSettings& settings);

}  // namespace vit
