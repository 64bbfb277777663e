#include "dataset/class_name_file.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "dataset/naming.h"
#include "dataset/row_reader.h"

namespace vit {
namespace {

using Names = std::map<int64_t, std::string>;

constexpr auto kSeparators = " \t,;:";

Names from_json(const nlohmann::json& object) {
  Names names;
  for (const auto& [key, value] : object.items()) {
    if (value.is_string() && parse_integer(key)) names[parse_integer(key).value_or(0)] = value;
    if (value.is_number_integer()) names[value] = key;
  }
  return names;
}

/// Of lines such as `0 cat` or `cat,0`, below at most a header; otherwise nothing.
Names from_numbered_lines(const std::vector<std::string>& lines) {
  for (const bool number_first : {true, false}) {
    Names names;
    for (const std::string_view line : lines) {
      const size_t gap = number_first ? line.find_first_of(kSeparators) : line.find_last_of(kSeparators);
      if (gap == std::string_view::npos) continue;
      const std::string_view before = trim(line.substr(0, gap));
      const std::string_view after = trim(line.substr(gap + 1));
      if (const auto number = parse_integer(number_first ? before : after))
        names[*number] = number_first ? after : before;
    }
    if (names.size() > 1 && names.size() + 1 >= lines.size()) return names;
  }
  return {};
}

Names from_lines(std::string_view text, const std::set<std::string>& labels) {
  std::vector<std::string> lines;
  RowReader reader(text, RowReader::kNone);
  while (const auto cells = reader.next()) lines.push_back(cells->front());
  if (Names names = from_numbered_lines(lines); !names.empty()) return names;
  // Lines count from 0 or from 1, and only the first or the last class can show which.
  const bool from_zero = labels.contains("0");
  if (from_zero == labels.contains(std::to_string(lines.size()))) return {};
  Names names;
  for (const std::string& line : lines) names.emplace(std::ssize(names) + (from_zero ? 0 : 1), line);
  return names;
}

}  // namespace

bool may_name_classes(std::string_view stem) {
  return has_word(stem,
                  {"label", "labels", "labelmap", "class", "classes", "classnames", "name", "names", "categories"});
}

std::vector<ClassName> class_names_in(std::string_view text, const std::set<std::string>& labels) {
  const auto document = nlohmann::json::parse(text, nullptr, false);
  std::vector<ClassName> classes;
  std::set<std::string> distinct;
  for (const auto& [number, name] : document.is_object() ? from_json(document) : from_lines(text, labels)) {
    if (!labels.contains(std::to_string(number))) continue;
    classes.push_back({std::to_string(number), canonical_name(name)});
    if (is_utf8(name) && !trim(name).empty()) distinct.insert(classes.back().name);
  }
  return distinct.size() == labels.size() ? classes : std::vector<ClassName>();
}

}  // namespace vit
