#pragma once

#include "dataset/source.h"
#include "image/perceptual_hash.h"

namespace vit {

struct Sample {
  Source source;
  std::string label;  ///< As the data spells it.
  std::string group;  ///< Empty for none.
  /// The task sets these two from the label: what the model should answer, and what splits are to keep in proportion.
  std::vector<float> target;
  int64_t stratum = 0;
  uint64_t hash = 0;  ///< Of the file's bytes, once it has been read.
  PerceptualHash perceptual_hash;
  size_t part = 0;     ///< Which of several parts it came from, where they are held in one list.
  uint64_t burst = 0;  ///< The hash of a photo that it was probably taken with; 0 if that is not known.
};

/// Labelled images from one place.
struct Part {
  std::string origin;
  std::vector<Sample> samples;
  bool from_list = false;
};

}  // namespace vit
