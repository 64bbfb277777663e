#include "metrics/scores.h"

#include <fmt/ranges.h>

namespace vit {

std::string describe(const Figures& figures) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : figures) {
    const std::string part = name.ends_with("accuracy") ? fmt::format("{} {:.1f}%", name, 100 * value)
                                                        : fmt::format("{} {:.4f}", name, value);
    parts.insert(name == "loss" ? parts.begin() : parts.end(), part);
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace vit
