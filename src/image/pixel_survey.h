#pragma once

#include <span>

#include "image/deep_image.h"

// Chooses how a set's files become 8-bit RGB, from a sample of them.

namespace vit {

/// What one file says.
struct PixelSurvey {
  std::vector<float> deep_values;  ///< Empty for a file of 8 bits.
  ValueRange extremes;
  double full_scale = 0;
  bool is_cut_out = false;  ///< Some of it is transparent. Then these say whether the rest is mostly so:
  bool is_white = false;
  bool is_black = false;
};

/// Throws Error if the file cannot be decoded.
PixelSurvey survey_pixels(std::string_view bytes, const PixelReading& reading);

/// Nothing if no file has more than 8 bits, or if they fill their format's range.
std::optional<ValueRange> range_for(std::span<const PixelSurvey> files);

/// A level of grey that the cut-outs stand out from; `auto` if white will do.
AutoOr background_for(std::span<const PixelSurvey> files);

/// Whether it is one colour all over, or so nearly that nothing can be seen.
bool is_plain(const Image& image);

}  // namespace vit
