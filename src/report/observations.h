#pragma once

#include <optional>

#include "image/image.h"
#include "metrics/scores.h"

namespace vit {

/// By training step.
using History = std::map<int64_t, Figures>;

/// An image as the model gets it in training.
struct TrainingView {
  Image image;
  std::string label;
};

/// What has been seen of a model so far.
struct Observations {
  History history;
  std::optional<Scores> scores;  ///< Of the latest evaluation.
  std::vector<TrainingView> views;
  std::vector<std::string> headline;  ///< Once the run has ended, as is the next.
  std::vector<std::string> advice;
  bool history_is_of_the_model = true;  ///< Not of a fine-tune that was thrown away.

  /// Adds `figures` to the history, with `prefix` before their names.
  void note(int64_t step, const std::string& prefix, const Figures& figures) {
    for (const auto& [name, value] : figures) history[step][prefix + name] = value;
  }
};

}  // namespace vit
