#pragma once

#include "engine/predictor.h"
#include "engine/scores.h"

namespace vit {

struct Scored {
  std::string origin;  ///< Where the images came from.
  Scores scores;
};

/// Scores `data`, or with none the split that the model's run saved. `split` is train, val, test or empty.
Scored evaluate(const Predictor& predictor, const std::string& data, const std::string& split,
                const ProgressCallback& on_progress);

}  // namespace vit
