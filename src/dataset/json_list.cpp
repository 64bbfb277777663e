#include "dataset/json_list.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace vit {
namespace {

using nlohmann::json;

constexpr int kMaxDepth = 32;
constexpr size_t kMaxColumns = 4096;

json parse(std::string_view text) {
  return json::parse(text, [](int depth, json::parse_event_t, json&) {
    if (depth > kMaxDepth) fail("its JSON is nested more than {} deep", kMaxDepth);
    return true;
  });
}

/// Empty for null, and for records inside records.
std::string cell_of(const json& value) {
  if (value.is_string()) return value;
  if (value.contains("choices")) return cell_of(value["choices"]);  // Label Studio's.
  if (value.is_null() || value.is_object()) return "";
  if (!value.is_array()) return value.dump();
  std::string cell;
  for (const json& item : value) cell += (cell.empty() ? "" : std::string{kValueSeparator}) + cell_of(item);
  return cell;
}

/// A Label Studio task becomes its data, and what its annotators chose.
json flattened(json record) {
  if (!record.contains("data") || !record["data"].is_object()) return record;
  std::set<std::string> choices;
  bool is_annotated = false;
  for (const json& annotation : record.value("annotations", json::array())) {
    if (annotation.value("was_cancelled", false)) continue;
    is_annotated = true;
    for (const json& result : annotation.value("result", json::array())) {
      for (const json& choice : result.value("/value/choices"_json_pointer, json::array()))
        choices.insert(cell_of(choice));
    }
  }
  record["data"]["label"] = is_annotated ? json(choices) : json();
  return record["data"];
}

class Table {
 public:
  explicit Table(bool for_tags) : for_tags_(for_tags) {}

  void add(const json& record) {
    if (!record.is_object()) fail("expected a JSON object for each image");
    std::vector<std::string> cells;
    for (const auto& [key, value] : record.items()) {
      const auto column = static_cast<size_t>(std::ranges::find(titles_, key) - titles_.begin());
      if (column >= kMaxColumns) fail("its records have more than {} different keys", kMaxColumns);
      if (column == titles_.size()) titles_.push_back(key);
      cells.resize(std::max(cells.size(), column + 1));
      cells[column] = cell_of(value);
      const bool is_whole = value.is_array() || (value.is_string() && cells[column].empty());
      if (for_tags_ && is_whole) cells[column].insert(0, 1, kValueSeparator);
    }
    rows_ += line_of(cells);
  }

  std::string text() const { return line_of(titles_) + rows_; }

 private:
  static std::string line_of(const std::vector<std::string>& cells) {
    std::string line;
    for (const std::string& cell : cells) line += csv_field(cell, '\t') + '\t';
    return line + '\n';
  }

  std::vector<std::string> titles_;
  std::string rows_;
  bool for_tags_;
};

}  // namespace

bool is_json_list(std::string_view text) {
  text = trim(text);
  if (text.starts_with('[')) return trim(text.substr(1)).starts_with('{');
  return text.starts_with('{') && trim(text.substr(1)).starts_with('"');
}

std::string table_of_json(std::string_view text, bool for_tags) {
  Table table(for_tags);
  size_t number = 0;
  try {
    if (trim(text).starts_with('[')) {
      for (json& record : parse(text)) table.add(flattened(std::move(record)));
      return table.text();
    }
    for (const auto part : std::views::split(text, '\n')) {
      ++number;
      if (const auto line = trim({part.begin(), part.end()}); !line.empty()) table.add(flattened(parse(line)));
    }
  } catch (const json::exception& error) {
    constexpr size_t kLongestCause = 200;
    fail("{}not a JSON list of images: {}", number > 0 ? fmt::format("line {}: ", number) : "",
         std::string_view(error.what()).substr(0, kLongestCause));
  }
  return table.text();
}

}  // namespace vit
