#include "metrics/scores.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace vit {

std::string words_for(const std::string& figure) {
  static const std::map<std::string, std::string> kWords{
      {"exact_match", "all tags right"}, {"r2", "variance explained"}, {"mae", "mean error"}};
  std::string words = kWords.contains(figure) ? kWords.at(figure) : figure;
  std::ranges::replace(words, '_', ' ');
  return words;
}

std::string describe(const Figures& figures) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : figures) {
    const std::string part = name == "loss" || name == "mae" ? fmt::format("{} {:.4f}", words_for(name), value)
                                                             : fmt::format("{} {:.1f}%", words_for(name), 100 * value);
    parts.insert(name == "loss" ? parts.begin() : parts.end(), part);
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string number_text(double value) {
  return std::abs(value) >= 1000 ? fmt::format("{:.0f}", value) : fmt::format("{:.4g}", value);
}

std::pair<double, double> wilson_interval(double p, double n) {
  constexpr double kZ = 1.959964;
  const double centre = p + kZ * kZ / (2 * n);
  const double spread = kZ * std::sqrt(p * (1 - p) / n + kZ * kZ / (4 * n * n));
  return {std::clamp((centre - spread) / (1 + kZ * kZ / n), 0.0, p),
          std::clamp((centre + spread) / (1 + kZ * kZ / n), p, 1.0)};
}

bool is_skewed(std::span<const int64_t> sizes) {
  constexpr double kSkew = 0.2;
  const int64_t present = std::ssize(sizes) - std::ranges::count(sizes, 0);
  const int64_t images = std::ranges::fold_left(sizes, int64_t{0}, std::plus());
  return present > 1 && share_of(std::ranges::max(sizes), images) >= share_of(1, present) + kSkew;
}

std::vector<size_t> rare_among(std::span<const int64_t> sizes) {
  if (!is_skewed(sizes)) return {};
  const int64_t largest = std::ranges::max(sizes);
  std::vector<size_t> rare;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] > 0 && 2 * sizes[i] <= largest) rare.push_back(i);
  }
  std::ranges::stable_sort(rare, {}, [&](size_t i) { return sizes[i]; });
  return rare;
}

void Scores::note(Mistake mistake) {
  constexpr size_t kMistakesKept = 24;
  const auto place = std::ranges::upper_bound(mistakes, mistake.confidence, std::greater(), &Mistake::confidence);
  mistakes.insert(place, std::move(mistake));
  if (mistakes.size() > kMistakesKept) mistakes.pop_back();
}

}  // namespace vit
