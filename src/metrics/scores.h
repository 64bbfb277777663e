#pragma once

#include <array>
#include <span>

#include "dataset/sample.h"
#include "vit/results.h"

namespace vit {

/// Numbers by name, such as "loss" and "accuracy".
using Figures = std::map<std::string, double>;

/// "loss 0.1234, accuracy 98.7%".
std::string describe(const Figures& figures);

/// Of the predictions within some range of confidence.
struct Tally {
  int64_t images = 0;
  int64_t correct = 0;
  double confidence = 0;  ///< Their sum.
};

struct Mistake {
  Source source;
  std::string truth;
  std::string guess;
  double confidence = 0;
};

struct Scores {
  Evaluation evaluation;
  Figures figures;                    ///< The few that a run logs and charts.
  std::pair<double, double> merit;    ///< What early stopping makes largest; the second settles ties.
  std::array<Tally, 10> reliability;  ///< By tenths of confidence.
  std::vector<Mistake> mistakes;      ///< The most confident few, in order.
};

/// Gathers Scores, an image at a time, in memory that does not grow with them.
class Scorer {
 public:
  virtual ~Scorer() = default;

  virtual void add(std::span<const float> outputs, const Sample& sample, bool seen_in_training) = 0;
  virtual Scores result() const = 0;
};

}  // namespace vit
