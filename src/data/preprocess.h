#pragma once

#include <string_view>

#include "config/settings.h"
#include "data/image.h"

namespace vit {

/// Turns a picture into what a model, or its augmentation, is given. Every command goes through here.
class Preprocessor {
 public:
  /// For evaluation and prediction: gives the model's input.
  Preprocessor(const ModelSettings& model, PreprocessSettings settings);

  /// For training: with a random resized crop, gives a larger picture to crop from; otherwise the same as above.
  Preprocessor for_augmentation(const AugmentSettings& augment) const;

  Image from_encoded(std::string_view bytes) const;
  Image from_rgb(const Image& rgb) const;

  bool gives_model_input() const { return source_side_ == 0; }

 private:
  int64_t resized_side() const;
  Image fitted(const Image& image, int64_t side) const;

  int64_t side_;
  int64_t channels_;
  PreprocessSettings settings_;
  int64_t source_side_ = 0;
};

}  // namespace vit
