#pragma once

#include "dataset/list_columns.h"
#include "dataset/naming.h"

namespace vit {

struct ListRow {
  std::string path;
  std::string label;  ///< Empty for none.
  std::string group;
  std::optional<Split> split;
};

struct List {
  std::vector<ListRow> rows;
  std::vector<Cells> first_rows;  ///< Whole, for the first few of `rows`.
  bool has_header = false;
  bool has_labels = false;
  bool label_is_declared = false;  ///< As in Columns.
  bool has_groups = false;         ///< `data.group` named one of its columns.
  std::string label_title;         ///< As in Part, as is the next.
  std::vector<std::string> label_columns;
};

enum class ListUse : uint8_t {
  labels,
  paths,   ///< The other columns may hold anything.
  glance,  ///< The paths of the first few rows, to see whether it is a list of images at all.
};

/// A list's file as UTF-8, without a byte-order mark.
std::string list_text(std::string bytes, const DataSettings& settings);

/// Reads a list of images, as spreadsheets, scripts and labelling tools write them. `name` is for messages.
List parse_list(
    std::string_view text, const std::string& name, const DataSettings& settings, ListUse use = ListUse::labels,
    const FindsImage& finds = [](const std::string&) { return false; });

}  // namespace vit
