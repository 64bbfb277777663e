#pragma once

#include "config/classes.h"
#include "dataset/sample.h"

// From labels to tags. A sample's stratum is its rarest tag, counted from 1, or 0 if it has none.

namespace vit {

/// The tags for training on `part`: those of the config, else its columns, else those in its cells in natural order.
Classes learn_tags(Part& part, const DataSettings& settings);

/// Refuses tags that are unknown.
void assign_tags(Part& part, const Classes& classes);

/// A label that is better read as several tags than as a class, if the part's labels are like that.
std::optional<std::string> label_with_several_tags(const Part& part);

}  // namespace vit
