#pragma once

#include "vit/results.h"

// A score in words, with all that is needed not to be misled by it.

namespace vit {

/// What a run's `accuracy` is taken from; null if it has none.
const Evaluation* headline_of(const TrainResult& result);

/// `scope` says which images, as in "on 90 evaluation images".
std::vector<std::string> headline_lines(const Evaluation& evaluation, const std::string& scope);
std::vector<std::string> headline_lines(const TrainResult& result);

/// Which classes or tags fall clearly behind; nothing if none does.
std::optional<std::string> weakest_line(const Evaluation& evaluation);

bool leads_with_balanced_accuracy(const Evaluation& evaluation);

/// "4.2 ms".
std::string milliseconds(double seconds);

/// "98.7%", or "-" for nothing.
std::string percent(std::optional<double> share);

}  // namespace vit
