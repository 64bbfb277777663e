#include "label/quick_head.h"

#include <cmath>

namespace vit {
namespace {

/// As much as one photo weighs.
constexpr float kPenalty = 1;

/// Cholesky's L, with L L' = gram + penalty, in the lower triangle.
Points factored(Points gram) {
  for (int64_t i = 0; i < gram.count(); ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      const float rest = gram[i][j] - dot(gram[i].first(j), gram[j]);
      gram[i][j] = j < i ? rest / gram[j][j] : std::sqrt(std::max(rest, 0.0F) + kPenalty);
    }
  }
  return gram;
}

void solve(const Points& factor, std::span<float> x) {
  for (int64_t i = 0; i < factor.count(); ++i) x[i] = (x[i] - dot(factor[i].first(i), x)) / factor[i][i];
  for (int64_t i = factor.count() - 1; i >= 0; --i) {
    const float known = x[i] /= factor[i][i];
    for (int64_t j = 0; j < i; ++j) x[j] -= known * factor[i][j];
  }
}

}  // namespace

QuickHead::QuickHead(Points features, const Points& targets) {
  const std::vector<float> centre = features.mean();
  features.subtract(centre);
  const Points columns = features.columns();
  const Points factor = factored(dots(columns, columns));
  weights_ = dots(targets.columns(), columns);
  offsets_ = targets.mean();
  parallel_for(weights_.count(), [&](int64_t i) {
    solve(factor, weights_[i]);
    offsets_[i] = dot(weights_[i], centre) - offsets_[i];
  });
}

Points QuickHead::scores(const Points& features) const {
  Points scores = dots(features, weights_);
  scores.subtract(offsets_);
  return scores;
}

}  // namespace vit
