#pragma once

#include "label/points.h"

namespace vit {

/// Which of `pool` to ask about: one after another, the photo that brings the doubtful ones nearest to a labelled one
/// (uncertainty herding: Bae, Sutherland and Oliveira, 2025). With no labels that is the most typical of each kind;
/// later it is the middle of what the head is unsure of, or of what nothing labelled is like. All are of unit length.
std::vector<int64_t> herd(const Points& pool, std::span<const float> doubts, const Points& labelled, int64_t count);

/// From the gap by which the head prefers each photo's answer to the next best.
std::vector<float> doubts_from(std::vector<float> margins);

}  // namespace vit
