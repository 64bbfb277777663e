#pragma once

#include "engine/predictor.h"

namespace vit {

/// Scores `data`, or with none the split that the model's run saved. `split` is train, val, test or empty.
Evaluation evaluate(const Predictor& predictor, const std::string& data, const std::string& split,
                    const ProgressCallback& on_progress);

}  // namespace vit
