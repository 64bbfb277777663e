#pragma once

#include <set>

#include "label/adviser.h"

namespace vit {

/// What an image-text model has said of a photo.
struct Guess {
  int64_t photo = 0;
  LabelRow row;
  double confidence = 0;
};

/// The photos that are most worth a guess after these, but for `excluded`. `features` are as an Adviser takes them.
std::vector<int64_t> next_to_guess(const Points& features, std::span<const Guess> guesses, int64_t count,
                                   const std::set<int64_t>& excluded);

/// Those to learn from, surest first.
std::vector<Guess> confident_among(std::vector<Guess> guesses);

/// Those of `confident` that a person's answers have not yet taken the place of. They point into it.
LabelledPhotos standing_guesses(std::span<const Guess> confident, const LabelledPhotos& answered);

}  // namespace vit
