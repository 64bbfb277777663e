#pragma once

#include <string>

namespace vit {

/// Stands between the values of a cell that had several.
constexpr char kValueSeparator = '\x1f';

bool is_json_list(std::string_view text);

/// JSON Lines, an array of records, or Label Studio's export, as tab-separated text with a header.
std::string table_of_json(std::string_view text);

}  // namespace vit
