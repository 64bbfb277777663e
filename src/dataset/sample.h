#pragma once

#include <set>

#include "config/settings.h"
#include "dataset/source.h"
#include "image/perceptual_hash.h"

namespace vit {

/// Stands between the values of a label that has several, and alone for one that has none.
constexpr char kValueSeparator = '\x1f';

struct Sample {
  Source source;
  std::string label;  ///< As the data spells it.
  std::string group;  ///< Empty for none.
  /// The task sets these two from the label: what the model should answer, and what splits are to keep in proportion.
  std::vector<float> target;
  int64_t stratum = 0;
  uint64_t hash = 0;  ///< Of the file's bytes, once it has been read.
  PerceptualHash perceptual_hash;
  bool plain = false;  ///< Of one colour all over.
  size_t part = 0;     ///< Which of several parts it came from, where they are held in one list.
  uint64_t burst = 0;  ///< The hash of a photo that it was probably taken with; 0 if that is not known.
};

/// Labelled images from one place.
struct Part {
  std::string origin;
  std::vector<Sample> samples;
  bool from_list = false;
  std::string labelled_by = "that list";  ///< For the log.
  bool has_class_folders = false;
  bool has_groups = false;                 ///< From a list's column.
  int64_t left_out = 0;                    ///< Rows with no label.
  std::vector<ClassName> class_names;      ///< What the data calls its numbered classes, if it says.
  std::string label_title;                 ///< Of a list's one label column.
  std::vector<std::string> label_columns;  ///< The titles of a list's columns of 0 and 1.
};

/// The distinct ones.
inline std::set<std::string> labels_in(const Part& part) {
  std::set<std::string> labels;
  for (const Sample& sample : part.samples) labels.insert(sample.label);
  return labels;
}

inline void tell_of(const Part& part, const Log& log) {
  log.info("Found {} images in {}, labelled by {}", part.samples.size(), part.origin, part.labelled_by);
}

}  // namespace vit
