#pragma once

#include "base/random.h"
#include "config/settings.h"
#include "data/image.h"

namespace vit {

/// One training view of `source`, a square of `side`. `source` itself is not changed.
Image augment(const Image& source, int64_t side, Interpolation interpolation, const AugmentSettings& settings,
              Random random);

/// Mixup or CutMix, drawn once for a batch. Each image's partner is its mirror in the batch's order.
class Mix {
 public:
  Mix(const AugmentSettings& settings, int64_t side, Random random);

  /// How much of each image is still its own; 1 when nothing is mixed.
  double share() const { return share_; }

  /// Mixes the two into each other, in place.
  void apply(const Image& one, const Image& other) const;

 private:
  double share_ = 1;
  bool cut_ = false;
  Box box_;
};

}  // namespace vit
