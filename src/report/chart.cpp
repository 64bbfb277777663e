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
class Axis {
 public:
  Axis(Unit unit, double largest) : percent_(unit == Unit::share || unit == Unit::confidence) {
    largest = percent_ ? 1 : std::max(largest, unit == Unit::step ? 5 : 1e-3);
    const double magnitude = std::pow(10, std::floor(std::log10(largest / 5)));
    for (const double factor : {10.0, 5.0, 2.0, 1.0}) {
      if (factor * magnitude * 5 >= largest) step_ = factor * magnitude;
    }
    count_ = static_cast<int>(std::ceil(largest / step_ - 1e-9));
  }

  double share(double value) const { return value / (step_ * count_); }

  nlohmann::json ticks(double from, double to) const {
    nlohmann::json result;
    for (int i = 0; i <= count_; ++i) {
      result.push_back(
          {{"at", from + (to - from) * i / count_},
           {"text", percent_ ? fmt::format("{:.0f}%", 100 * i * step_) : fmt::format("{:.8g}", i * step_)}});
    }
    return result;
  }

 private:
  bool percent_;
  double step_ = 1;
  int count_ = 1;
};

}  // namespace

nlohmann::json line_chart(const std::string& title, const std::vector<Series>& series, Unit across, Unit up) {
  double right = 0;
  double top = 0;
  for (const Series& line : series) {
    for (const auto& [x, y] : line.points) {
      right = std::max(right, x);
      if (std::isfinite(y)) top = std::max(top, y);
    }
  }
  const Axis x_axis(across, right);
  const Axis y_axis(up, top);
  nlohmann::json chart{{"title", title},
                       {"across", across == Unit::step ? "step" : "confidence"},
                       {"x_ticks", x_axis.ticks(0, kWidth)},
                       {"y_ticks", y_axis.ticks(kHeight, 0)},
                       {"lines", nlohmann::json::array()}};
  for (size_t i = 0; i < series.size(); ++i) {
    std::string points;
    nlohmann::json dots = nlohmann::json::array();
    for (const auto& [x, y] : series[i].points) {
      if (!std::isfinite(y)) continue;
      const std::string left = fmt::format("{:.1f}", kWidth * x_axis.share(x));
      const std::string down = fmt::format("{:.1f}", kHeight * (1 - y_axis.share(y)));
      points += fmt::format("{},{} ", left, down);
      if (series[i].points.size() <= kMostDots) dots.push_back({{"x", left}, {"y", down}});
    }
    if (!points.empty())
      chart["lines"].push_back({{"title", series[i].title}, {"colour", i}, {"points", points}, {"dots", dots}});
  }
  return chart;
}

}  // namespace vit
