#pragma once

#include <nlohmann/json.hpp>

#include "config/fields.h"
#include "vit/results.h"

namespace vit {

inline Description description_of(const Json& fields) {
  Description description;
  for (const auto& field : fields.items()) {
    description.emplace_back(field.key(), field.value().dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  return description;
}

}  // namespace vit
