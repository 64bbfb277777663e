#pragma once

#include "label/pile.h"
#include "label/points.h"
#include "vit/classifier.h"

namespace vit {

/// The config's pretrained model, as the default recipe's first pass sees the photos. `options.model` is not read.
Classifier open_backbone(LoadOptions options);

/// For the photos in that range.
std::vector<Embedding> embed_photos(const Classifier& backbone, const Pile& pile, Range photos);

/// The first `count` of `features`, centred and of unit length, as an Adviser takes them.
Points comparable(const Points& features, int64_t count);

}  // namespace vit
