#pragma once

#include "dataset/sample.h"

// From labels to numbers, as spreadsheets write them.

namespace vit {

/// Spells each label plainly: without a `%`, and with a point where the list has decimal commas. Returns their numbers,
/// and refuses a label that is none.
std::vector<double> read_numbers(Part& part);

/// Whether the labels are better read as measurements than as classes. They may have a unit.
bool looks_measured(const Part& part);

}  // namespace vit
