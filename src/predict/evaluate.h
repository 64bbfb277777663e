#pragma once

#include "base/context.h"
#include "predict/predictor.h"
#include "vit/classifier.h"

namespace vit {

/// Scores the options' data, or with none the split that the model's run saved, and writes the report if they ask for
/// one. `asked` says how to read the data.
Evaluation evaluate(const Predictor& predictor, const EvaluateOptions& options, const DataSettings& asked,
                    const Context& context);

}  // namespace vit
