#pragma once

#include "label/points.h"

namespace vit {

/// A ridge regression onto a 0 or a 1 for each class. It ranks classes nearly as well as training's linear head, and
/// has a closed form, so it can be fitted anew after each answer.
class QuickHead {
 public:
  QuickHead() = default;
  /// `features` are of unit length.
  QuickHead(Points features, const Points& targets);

  /// [photos, classes]
  Points scores(const Points& features) const;

 private:
  Points weights_;
  std::vector<float> offsets_;
};

}  // namespace vit
