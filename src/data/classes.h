#pragma once

#include "data/dataset.h"

namespace vit {

/// A model's classes, and how data spells them.
struct Classes {
  std::vector<std::string> names;
  /// The data's label for each name; empty if the data uses the names.
  std::vector<std::string> labels;
  /// How the training list's numbers were read, if the model was trained from one.
  ListNumbers list_numbers = ListNumbers::automatic;

  /// Every spelling that means a class.
  std::set<std::string> spellings() const;
};

Classes configured_classes(const DataSettings& settings);

/// The classes for training on `part`: those of the config, else its labels in natural order. Sets each class_index.
Classes learn_classes(Part& part, const DataSettings& settings);

/// Sets each class_index. Refuses labels that are unknown, and numbers that could be read in two ways.
void assign_classes(Part& part, const Classes& classes, ListNumbers list_numbers);

}  // namespace vit
