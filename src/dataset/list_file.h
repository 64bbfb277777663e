#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/settings.h"

namespace vit {

struct ListRow {
  std::string path;
  std::string label;
  std::string group;
};

struct List {
  std::vector<ListRow> rows;
  bool has_groups = false;  ///< `data.group` named one of its columns.
};

/// Reads a list of paths and labels, as spreadsheets and scripts write them. `name` is for messages.
List parse_list(std::string_view text, const std::string& name, const DataSettings& settings);

}  // namespace vit
