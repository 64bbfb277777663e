#include "report/chart.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

namespace vit {
namespace {

constexpr double kWidth = 480;
constexpr double kHeight = 220;
constexpr size_t kMostDots = 30;

/// From 0 to a round number, in about five round steps.
struct Axis {
  explicit Axis(double largest) {
    const double magnitude = std::pow(10, std::floor(std::log10(largest / 5)));
    for (const double factor : {10.0, 5.0, 2.0, 1.0}) {
      if (factor * magnitude * 5 >= largest) step = factor * magnitude;
    }
    ticks = static_cast<int>(std::ceil(largest / step - 1e-9));
  }
  double share(double value) const { return value / (step * ticks); }

  double step = 1;
  int ticks = 1;
};

}  // namespace

nlohmann::json line_chart(const std::string& title, const std::vector<Series>& series, bool percent) {
  double right = 5;
  double top = percent ? 1 : 1e-3;
  for (const Series& line : series) {
    for (const auto& [x, y] : line.points) {
      right = std::max(right, x);
      if (std::isfinite(y)) top = std::max(top, y);
    }
  }
  const Axis across(right);
  const Axis up(top);
  nlohmann::json chart{{"title", title}, {"lines", nlohmann::json::array()}};
  for (int i = 0; i <= across.ticks; ++i) {
    chart["x_ticks"].push_back({{"at", kWidth * i / across.ticks}, {"text", fmt::format("{:.0f}", i * across.step)}});
  }
  for (int i = 0; i <= up.ticks; ++i) {
    const std::string text = percent ? fmt::format("{:.0f}%", 100 * i * up.step) : fmt::format("{:.3g}", i * up.step);
    chart["y_ticks"].push_back({{"at", kHeight - kHeight * i / up.ticks}, {"text", text}});
  }
  for (size_t i = 0; i < series.size(); ++i) {
    std::string points;
    for (const auto& [x, y] : series[i].points) {
      if (std::isfinite(y))
        points += fmt::format("{:.1f},{:.1f} ", kWidth * across.share(x), kHeight * (1 - up.share(y)));
    }
    if (points.empty()) continue;
    chart["lines"].push_back({{"title", series[i].title},
                              {"colour", i},
                              {"points", points},
                              {"dots", series[i].points.size() <= kMostDots}});
  }
  return chart;
}

}  // namespace vit
