#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace vit {

struct Series {
  std::string title;
  std::vector<std::pair<double, double>> points;
};

/// Lays a chart out for the page's SVG: its ticks and lines, in a plot 480 wide and 220 high.
nlohmann::json line_chart(const std::string& title, const std::vector<Series>& series, bool percent);

}  // namespace vit
