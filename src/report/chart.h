#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace vit {

struct Series {
  std::string title;
  std::vector<std::pair<double, double>> points;
};

/// What an axis counts. Shares and confidences run from 0 to 100%.
enum class Unit : uint8_t { step, number, share, confidence };

/// Lays a chart out for the page's SVG: its ticks and lines, in a plot 480 wide and 220 high.
nlohmann::json line_chart(const std::string& title, const std::vector<Series>& series, Unit across, Unit up);

}  // namespace vit
