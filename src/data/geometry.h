#pragma once

#include "data/dataset.h"

namespace vit {

/// Patches along a side: what most ViTs are trained with, and what the adaptation's budget counts in.
constexpr int64_t kUsualGrid = 16;

/// Settles `image_size: auto` and `resize: auto` from the number of images and the shapes of a few.
/// `trained_grid` is the largest that the model's positions were trained for.
void choose_geometry(const std::vector<Sample>& samples, int64_t trained_grid, Settings& settings);

}  // namespace vit
