#pragma once

#include "config/classes.h"
#include "dataset/sample.h"

// From labels to classes. Both set each sample's target and stratum to its class's index.

namespace vit {

/// The classes for training on `part`: those of the config, else its labels in natural order.
Classes learn_classes(Part& part, const DataSettings& settings);

/// Refuses labels that are unknown, and numbers that could be read in two ways.
void assign_classes(Part& part, const Classes& classes, ListNumbers list_numbers);

void refuse_mixed_case(const std::vector<std::string>& labels, const std::string& origin);

}  // namespace vit
