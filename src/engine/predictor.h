#pragma once

#include <span>

#include "checkpoint/checkpoint.h"
#include "data/preprocess.h"
#include "engine/runtime.h"
#include "vit/classifier.h"

namespace vit {

/// A model opened for inference.
struct Predictor {
  explicit Predictor(const LoadOptions& options);

  struct Rows {
    Tensor values;                    ///< One row per sample; zeros for those that could not be read.
    std::vector<std::string> errors;  ///< Empty for those that could.
  };

  /// Both set each sample's hash. Logits come divided by the temperature.
  Rows logits(std::span<Sample> samples) const;
  Rows features(std::span<Sample> samples) const;

  /// Refuses a backbone that has no classes to predict.
  void require_head() const;

  Runtime runtime;
  Config asked;  ///< The caller's config alone.
  fs::path file;
  Checkpoint checkpoint;
  Settings settings;  ///< The checkpoint's, as far as `asked` does not change them.
  Vit model;
  Preprocessor preprocessor;

 private:
  Rows map(std::span<Sample> samples, int64_t width, const std::function<Tensor(const Tensor&)>& compute) const;
};

}  // namespace vit
