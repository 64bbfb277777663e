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

  /// Settles an `auto` image size and shape, given the grid of patches that the model was trained for.
  using ChooseGeometry = std::function<void(Settings&, int64_t trained_grid)>;

  /// The backbone that training with `recipe` would start from.
  Predictor(const Config& recipe, const RuntimeOptions& options, const ProgressCallback& on_progress,
            const ChooseGeometry& choose_geometry);

  /// load(index) gives the model's input or throws Error. It is called from several threads.
  struct Inputs {
    int64_t count = 0;
    std::function<Image(int64_t)> load;
  };

  struct Rows {
    Tensor values;                    ///< One row per sample; zeros for those that could not be read.
    std::vector<std::string> errors;  ///< Empty for those that could.
  };

  /// Loading them also sets each sample's hash.
  Inputs reading(std::span<Sample> samples) const;

  /// Logits come divided by the temperature.
  Rows logits(const Inputs& inputs) const;
  Rows features(const Inputs& inputs) const;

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
  Predictor(const std::string& name, Config config, const RuntimeOptions& options, const ProgressCallback& on_progress,
            const ChooseGeometry& choose_geometry);

  Rows map(const Inputs& inputs, int64_t width, const std::function<Tensor(const Tensor&)>& compute) const;
};

}  // namespace vit
