#pragma once

#include <optional>

#include "base/random.h"
#include "config/settings.h"
#include "image/image.h"

namespace vit {

/// The settings in force with so much of a run to go, which is more than nothing.
AugmentSettings faded(AugmentSettings settings, double epochs_left);

/// The random choices behind one view, in the order that they apply. TrivialAugment comes before the colours.
struct Variation {
  Variation(int64_t source_width, int64_t source_height, Size size, const AugmentSettings& settings, Random& random);

  enum class Tone : uint8_t { brightness, contrast, saturation };

  Box crop;  ///< Of the source.
  int64_t right = 0;
  int64_t down = 0;
  bool flip = false;
  std::vector<std::pair<Tone, float>> tones;
  Box erased;  ///< Empty for none.
};

/// One training view of `source`. `source` itself is not changed.
Image augment(const Image& source, Size size, Interpolation interpolation, const AugmentSettings& settings,
              Random random);

/// `count` patches of a grid, in order: nearly all around a random point, and fewer further out.
std::vector<int64_t> patches_of_a_region(int64_t rows, int64_t columns, int64_t count, Random random);

/// The picture with all other patches grey.
Image showing_only(const Image& image, int64_t patch_size, const std::vector<int64_t>& patches);

/// Mixup or CutMix, drawn once for a batch. Each image's partner is its mirror in the batch's order.
class Mix {
 public:
  Mix(const AugmentSettings& settings, Size size, Random random);

  /// How much of each image is still its own; 1 when nothing is mixed.
  double share() const { return share_; }

  /// What CutMix swaps; nothing for mixup.
  std::optional<Box> cut() const { return cut_ ? std::optional(box_) : std::nullopt; }

  /// Mixes the two into each other, in place.
  void apply(const Image& one, const Image& other) const;

 private:
  double share_ = 1;
  bool cut_ = false;
  Box box_;
};

}  // namespace vit
