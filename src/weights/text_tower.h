#pragma once

#include "config/settings.h"
#include "weights/tensor_file.h"

namespace vit {

/// The half of an image-text model that reads text. It is a ViT in all but its embedding, with the last token, which
/// its head reads, as the class token: attention has no order but that of the positions.
struct TextTower {
  ModelSettings settings;
  Arrays weights;    ///< By timm's names. Those of the embedding only fill its place.
  Array vocabulary;  ///< [pieces, width]
  Array positions;   ///< [tokens, width]
  /// A logit is the cosine between an image's features and a text's, times the one and plus the other.
  double logit_scale = 1;
  double logit_bias = 0;
};

/// Of the model in that folder, whose tensors these are. Nothing if it has none.
std::optional<TextTower> read_text_tower(const Arrays& tensors, const fs::path& folder);

}  // namespace vit
