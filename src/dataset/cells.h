#pragma once

#include <string>

namespace vit {

/// For a CSV file. A spreadsheet would run a cell that starts like a formula, so that gets a `'` before it.
std::string text_cell(const std::string& text);

/// The name in a list's cell, without such a guard. Throws if it is not UTF-8.
std::string label_in_cell(const std::string& cell);

}  // namespace vit
