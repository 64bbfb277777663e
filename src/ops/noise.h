#pragma once

#include "ops/backend.h"

namespace vit::ops {

inline bool is_active(const Dropout& dropout, const Pass& pass) { return dropout.rate > 0 && !pass.noise_keys.empty(); }

/// The keys of a mask's rows, as [images, groups, rows]. A key does not depend on the counts, so the first token has
/// the same mask whether or not the others are computed, and an image has the same mask in any micro-batch.
std::vector<uint32_t> row_keys(const Dropout& dropout, const Pass& pass, int64_t groups, int64_t rows);

/// Stochastic depth: 0 or 1 / (1 - rate) for each image, repeated for each of its rows.
std::vector<float> path_scales(const Dropout& drop_path, const Pass& pass, int64_t rows);

}  // namespace vit::ops
