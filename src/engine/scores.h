#pragma once

#include <span>

#include "data/dataset.h"
#include "model/vit.h"
#include "vit/results.h"

namespace vit {

Tensor labels_of(std::span<const Sample> samples);

/// Gathers an Evaluation, a few images at a time.
class Scorer {
 public:
  explicit Scorer(std::vector<std::string> classes);

  /// `logits` is [classes].
  void add(std::span<const float> logits, int64_t label, bool seen_in_training = false);
  void add(const Tensor& logits, std::span<const Sample> samples);
  Evaluation result() const;

 private:
  std::vector<std::string> classes_;
  Evaluation totals_;
  int64_t unseen_correct_ = 0;
};

inline std::span<const float> row_of(const Tensor& rows, int64_t index) {
  return {rows.const_data_ptr<float>() + index * rows.size(1), static_cast<size_t>(rows.size(1))};
}

}  // namespace vit
