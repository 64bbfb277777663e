#pragma once

#include <string>

#include "dataset/sample.h"

namespace vit {

bool is_json_list(std::string_view text);

/// JSON Lines, an array of records, or Label Studio's export, as tab-separated text with a header. With `for_tags`,
/// lists and empty texts start with kValueSeparator, which tells them from texts that are still to be split, and from
/// null.
std::string table_of_json(std::string_view text, bool for_tags);

}  // namespace vit
