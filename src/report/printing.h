#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <optional>

// What the files that implement vit/render.h share.

namespace vit {

using Json = nlohmann::ordered_json;

/// Of a long list in a terminal.
constexpr int64_t kRowsShown = 15;

template <class... Args>
std::string line(fmt::format_string<Args...> text, Args&&... args) {
  return fmt::format(text, std::forward<Args>(args)...) + '\n';
}

inline std::string json_line(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

template <class Item, class Describe>
Json json_list(const std::vector<Item>& items, const Describe& describe) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(std::invoke(describe, item));
  return list;
}

}  // namespace vit
