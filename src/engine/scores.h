#pragma once

#include <array>
#include <span>

#include "data/dataset.h"
#include "model/vit.h"
#include "vit/results.h"

namespace vit {

Tensor labels_of(std::span<const Sample> samples);

/// Of the predictions within some range of confidence.
struct Tally {
  int64_t images = 0;
  int64_t correct = 0;
  double confidence = 0;  ///< Their sum.
};

struct Mistake {
  Sample sample;
  int64_t guess = 0;
  double confidence = 0;
};

struct Scores {
  Evaluation evaluation;
  std::array<Tally, 10> reliability;  ///< By tenths of confidence.
  std::vector<Mistake> mistakes;      ///< The most confident few, in order.
};

/// Gathers Scores, a few images at a time, in memory that does not grow with them.
class Scorer {
 public:
  explicit Scorer(std::vector<std::string> classes);

  /// `logits` is [classes].
  void add(std::span<const float> logits, const Sample& sample, bool seen_in_training = false);
  void add(const Tensor& logits, std::span<const Sample> samples);
  Scores result() const;

 private:
  static constexpr std::array kThresholds{0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99};

  std::vector<std::string> classes_;
  Scores totals_;
  std::array<Tally, kThresholds.size()> kept_;
  int64_t unseen_correct_ = 0;
};

inline std::span<const float> row_of(const Tensor& rows, int64_t index) {
  return {rows.const_data_ptr<float>() + index * rows.size(1), static_cast<size_t>(rows.size(1))};
}

}  // namespace vit
