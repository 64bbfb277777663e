#pragma once

#include "support/support.h"

namespace vit::test {

/// `actual` has all that `expected` has. Numbers may differ by `tolerance`, or by that share of those above 1.
inline void expect_same_answer(const nlohmann::json& actual, const nlohmann::json& expected, double tolerance) {
  const nlohmann::json found = actual.flatten();
  const nlohmann::json wanted = expected.flatten();
  for (const auto& [key, value] : wanted.items()) {
    if (value.is_number()) {
      EXPECT_NEAR(found.at(key), value, tolerance * std::max(1.0, std::abs(value.get<double>()))) << key;
    } else {
      EXPECT_EQ(found.at(key), value) << key;
    }
  }
}

}  // namespace vit::test
