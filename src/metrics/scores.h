#pragma once

#include <array>
#include <span>

#include "dataset/sample.h"
#include "vit/results.h"

namespace vit {

/// Numbers by name, such as "loss" and "accuracy".
using Figures = std::map<std::string, double>;

/// For people to read: "all tags right" for "exact_match".
std::string words_for(const std::string& figure);

/// "loss 0.1234, accuracy 98.7%".
std::string describe(const Figures& figures);

/// A measurement for people to read: with four significant digits, but all those before the point.
std::string number_text(double value);

inline double share_of(int64_t part, int64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

/// The 95% interval of a share `p` that was counted among `n`.
std::pair<double, double> wilson_interval(double p, double n);

/// Whether always guessing the largest class scores so much above an even guess that accuracy says little of the
/// others. `sizes` are the classes' numbers of images.
bool is_skewed(std::span<const int64_t> sizes);

/// The indices of the classes that skewed data has few of, smallest first.
std::vector<size_t> rare_among(std::span<const int64_t> sizes);

/// Of the predictions within some range of confidence.
struct Tally {
  int64_t images = 0;
  int64_t correct = 0;
  double confidence = 0;  ///< Their sum.
};

/// Of one class or tag, against all other images.
struct Alarms {
  int64_t positives = 0;
  int64_t others = 0;
  int64_t hits = 0;
  int64_t false_alarms = 0;

  void add(bool is_positive, bool is_answered) {
    ++(is_positive ? positives : others);
    if (is_answered) ++(is_positive ? hits : false_alarms);
  }
  /// There is a positive.
  Trade trade(const std::string& label, double threshold) const {
    return {label, threshold, positives, share_of(hits, positives), others > 0 ? share_of(false_alarms, others) : 0};
  }
};

struct Mistake {
  Source source;
  std::string truth;
  std::string guess;
  double confidence = 0;  ///< For a number, how far off it is.
};

/// The images whose true numbers lie in some range.
struct NumberBand {
  Interval truths;
  int64_t images = 0;
  double mean_answer = 0;
  double mae = 0;
};

struct Scores {
  Evaluation evaluation;
  Figures figures;                    ///< The few that a run logs and charts.
  std::pair<double, double> merit;    ///< What early stopping makes largest; the second settles ties.
  std::array<Tally, 10> reliability;  ///< By tenths of confidence.
  std::vector<Mistake> mistakes;      ///< The most confident few, in order.
  std::vector<NumberBand> bands;

  void note(Mistake mistake);
};

/// Gathers Scores, an image at a time.
class Scorer {
 public:
  virtual ~Scorer() = default;

  virtual void add(std::span<const float> outputs, const Sample& sample, bool seen_in_training) = 0;
  virtual Scores result() const = 0;
};

}  // namespace vit
