#pragma once

#include <string>

#include "dataset/sample.h"

namespace vit {

bool is_json_list(std::string_view text);

/// JSON Lines, an array of records, or Label Studio's export, as tab-separated text with a header.
std::string table_of_json(std::string_view text);

}  // namespace vit
