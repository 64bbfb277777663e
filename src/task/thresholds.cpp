#include "task/thresholds.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace vit {
namespace {

/// With fewer, the recall on new pictures may well be ten points off.
constexpr size_t kEnoughForThreshold = 40;

/// What held-out samples say of one class.
class Witnesses {
 public:
  Witnesses(const Task& task, const std::string& label, const Array& rows, std::span<const Sample> samples)
      : task_(&task), rows_(&rows), samples_(samples), index_(task.index_of(label)) {}

  /// That its own images get, rising.
  std::vector<double> probabilities(const Calibration& calibration) const {
    std::vector<double> own;
    for (int64_t i = 0; i < std::ssize(samples_); ++i) {
      if (!task_->has(samples_[i], index_)) continue;
      const Prediction answer = task_->answer(rows_->row(i), calibration, static_cast<int>(task_->outputs()));
      own.push_back(std::ranges::find(answer.top, index_, &ClassProbability::index)->probability);
    }
    std::ranges::sort(own);
    return own;
  }

  Trade trade(const Calibration& calibration) const {
    const std::string& label = task_->classes().names[index_];
    Alarms alarms;
    for (int64_t i = 0; i < std::ssize(samples_); ++i) {
      const Prediction answer = task_->answer(rows_->row(i), calibration, 1);
      alarms.add(task_->has(samples_[i], index_),
                 std::ranges::contains(has_tags() ? answer.tags : answer.top, index_, &ClassProbability::index));
    }
    return alarms.trade(label, calibration.thresholds.at(label));
  }

 private:
  bool has_tags() const { return task_->kind() == TaskKind::multilabel; }

  const Task* task_;
  const Array* rows_;
  std::span<const Sample> samples_;
  int64_t index_;
};

/// A new picture falls below the k-th lowest of n with a chance of k / (n + 1).
double threshold_for(double recall, const std::vector<double>& rising) {
  const double rank =
      std::min((1 - recall) * static_cast<double>(rising.size() + 1), static_cast<double>(rising.size()));
  const auto below = static_cast<size_t>(std::max(rank, 1.0));
  return std::lerp(rising[below - 1], rising[std::min(below, rising.size() - 1)],
                   std::max(0.0, rank - static_cast<double>(below)));
}

}  // namespace

void require_classes(const Task& task, const std::map<std::string, double>& by_class, const char* setting) {
  const std::vector<std::string>& names = task.classes().names;
  for (const auto& [label, value] : by_class) {
    if (task.kind() == TaskKind::regression) fail<UsageError>("{} is for classes and tags, not for a number", setting);
    if (!std::ranges::contains(names, label))
      fail<UsageError>("{}: there is no `{}`; the nearest is `{}`", setting, label, nearest(label, names));
  }
}

std::vector<Trade> set_thresholds(const Task& task, const std::map<std::string, double>& recalls, const Array& rows,
                                  std::span<const Sample> samples, Calibration& calibration, const Log& log) {
  std::vector<Witnesses> served;
  for (const auto& [label, recall] : recalls) {
    const Witnesses witnesses(task, label, rows, samples);
    const std::vector<double> own = witnesses.probabilities(calibration);
    if (own.empty()) {
      log.warn("no image of `{}` could be held out, so it gets no threshold; `vit predict --threshold` can give one",
               label);
      continue;
    }
    double& threshold = calibration.thresholds[label] = threshold_for(recall, own);
    if (own.size() < kEnoughForThreshold || (1 - recall) * static_cast<double>(own.size() + 1) < 1) {
      log.warn("the threshold of `{}` rests on only {} of its images, so its recall on new ones may be well off", label,
               own.size());
      threshold = std::min(threshold, 0.5);  // A few easy images must not make the class rarer than it was.
    }
    served.push_back(witnesses);
  }
  std::vector<Trade> trades;
  for (const Witnesses& witnesses : served) trades.push_back(witnesses.trade(calibration));
  return trades;
}

}  // namespace vit
