#include "predict/two_steps.h"

#include <algorithm>

namespace vit {
namespace {

/// Between the two largest logits: the second class is then over 0.6 times as likely as the first.
constexpr float kCloseCall = 0.5F;

bool is_close_call(std::span<const float> logits) {
  std::array<float, 2> best{};
  std::ranges::partial_sort_copy(logits, best, std::greater());
  return best[0] - best[1] < kCloseCall;
}

}  // namespace

Extracted rows_in_two_steps(const Predictor& quick, const Predictor& exact, const Pictures& pictures) {
  auto [first, errors] = quick.rows(pictures);
  std::vector<int64_t> again;
  for (int64_t i = 0; i < pictures.count; ++i) {
    if (errors[i].empty() && is_close_call(quick.outputs_in(first.row(i)))) again.push_back(i);
  }
  const Extracted second = exact.rows({std::ssize(again), [&](int64_t i) { return pictures.load(again[i]); }});
  std::vector<float> rows(std::from_range, first.floats());
  for (int64_t i = 0; i < std::ssize(again); ++i) {
    std::ranges::copy(second.rows.row(i), &rows[again[i] * first.size(1)]);
    errors[again[i]] = second.errors[i];
  }
  return {{first.shape(), std::move(rows)}, std::move(errors)};
}

}  // namespace vit
