#pragma once

#include "base/context.h"
#include "label/guesses.h"
#include "label/pile.h"
#include "vit/classifier.h"

namespace vit {

/// `data.guesser`, for these classes.
Classifier open_guesser(const LoadOptions& like, const DataSettings& data, const std::vector<std::string>& classes);

/// Those that it can read.
std::vector<Guess> guess_photos(const Classifier& guesser, const Pile& pile, const std::vector<int64_t>& photos);

/// A list of `data.path`'s photos that are worth training on, each with the class of `data.guess` that the guesser is
/// sure of. `options` are for the backbone that chooses them.
std::string guessed_list(const DataSettings& data, const LoadOptions& options, const Context& context);

}  // namespace vit
