#pragma once

#include <optional>

#include "config/settings.h"
#include "vit/results.h"

namespace vit {

/// What a run has found out on its way about what holds its model back. Scores are at most 1.
struct Diagnosis {
  /// A linear head's cross-validated score, and that with half of the training images.
  std::optional<double> score;
  std::optional<double> score_with_half;
  int64_t doubted_labels = 0;  ///< About how many training images such a head finds wrongly labelled.
  double gain_of_last_block = 0;
  std::optional<double> seconds_that_would_help;  ///< If a fine-tune was still gaining when its time ran out.
};

/// The one or two things most worth doing after this run.
std::vector<std::string> advise(const Settings& settings, const Diagnosis& diagnosis, const TrainResult& result);

}  // namespace vit
