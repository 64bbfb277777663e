#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "config/settings.h"

namespace vit {

using Json = nlohmann::ordered_json;

/// What a change to a setting means for weights that exist already.
enum class Role : uint8_t {
  architecture,  ///< The weights fix it.
  recipe,        ///< It changes what training computes, so a resumed run must keep it.
  housekeeping,  ///< It may change at any time.
};

/// One setting, bound to its place in a Settings.
struct Field {
  std::string key;
  std::string help;
  Role role = Role::recipe;
  std::function<Json()> get;
  /// Takes a typed value or its text, and throws UsageError with what it expected.
  std::function<void(const Json&)> set;
};

std::vector<Field> fields_of(Settings& settings);

/// One number for a square, or else [height, width].
Json to_json(Size size);

/// {"section": {"name": value}} for every setting.
Json to_json(Settings settings);

}  // namespace vit
