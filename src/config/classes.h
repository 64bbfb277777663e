#pragma once

#include <set>

#include "config/settings.h"

namespace vit {

/// The names of a model's outputs, and how data spells them.
struct Classes {
  std::vector<std::string> names;
  /// The data's label for each name; empty if the data uses the names.
  std::vector<std::string> labels;
  /// How the training list's numbers were read, if the model was trained from one.
  ListNumbers list_numbers = ListNumbers::automatic;
  /// For regression: the model's output is a number less the centre, over the spread.
  double centre = 0;
  double spread = 1;

  /// Every spelling that means a class.
  std::set<std::string> spellings() const;
};

Classes configured_classes(const DataSettings& settings);

}  // namespace vit
