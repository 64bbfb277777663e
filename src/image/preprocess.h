#pragma once

#include <string_view>

#include "config/settings.h"
#include "image/image.h"

namespace vit {

/// The shares of a picture's width and height that a model's input spans, about the centre. Above 1 is padding.
struct View {
  double across = 1;
  double down = 1;
};

/// Turns a picture into what a model, or its augmentation, is given. Every command goes through here.
class Preprocessor {
 public:
  /// For evaluation and prediction: gives the model's input.
  Preprocessor(const ModelSettings& model, PreprocessSettings settings);

  /// For training: with a random resized crop, gives a larger picture to crop from; otherwise the same as above.
  Preprocessor for_augmentation(const AugmentSettings& augment) const;

  /// RGB, as this model reads files, and perhaps at a reduced scale that it will not notice.
  Image decoded(std::string_view bytes) const;

  Image from_encoded(std::string_view bytes) const;
  Image from_rgb(const Image& rgb) const;

  bool gives_model_input() const { return source_size_.area() == 0; }

  View view_of(const Image& picture) const;

  /// The mean colour, which normalises to zero: a level for each channel.
  std::vector<uint8_t> pad_colour() const;

  /// The size that pictures are resized to, before any crop.
  Size resized_size() const;
  /// Decoding reduces a picture no further than to this side.
  int64_t decoded_side() const;

  const PreprocessSettings& settings() const { return settings_; }

 private:
  Image fitted(const Image& image, Size size) const;

  Size size_;
  int64_t channels_;
  PreprocessSettings settings_;
  Size source_size_;
};

}  // namespace vit
