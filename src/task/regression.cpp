// One number for each image. The target and the output are that number, standardised as Classes says.

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "metrics/number_scorer.h"
#include "task/number_labels.h"
#include "task/task.h"

namespace vit {
namespace {

/// Splits keep each fifth of the numbers in proportion.
constexpr int64_t kStrata = 5;
/// An interval misses once in so many times.
constexpr int64_t kTimesForOneMiss = 10;

void set_targets(Part& part, const Classes& classes) {
  const std::vector<double> numbers = read_numbers(part);
  std::vector<double> sorted = numbers;
  std::ranges::sort(sorted);
  for (auto&& [sample, number] : std::views::zip(part.samples, numbers)) {
    sample.target = {static_cast<float>((number - classes.centre) / classes.spread)};
    sample.stratum = kStrata * (std::ranges::lower_bound(sorted, number) - sorted.begin()) / std::ssize(sorted);
  }
}

class Regression : public Task {
 public:
  using Task::Task;

  TaskKind kind() const override { return TaskKind::regression; }
  std::string describe() const override { return fmt::format("One number ({})", classes().names.at(0)); }

  void assign_targets(Part& part, ListNumbers /*list_numbers*/) const override { set_targets(part, classes()); }

  std::string label_of(const Sample& sample) const override { return sample.label; }

  void require_learnable(std::span<const Sample> samples, const std::string& origin) const override {
    if (samples.empty()) fail("{}: none of its images can be read", origin);
    if (std::ranges::all_of(samples, [&](const Sample& sample) { return sample.target == samples[0].target; }))
      fail("{}: all its images have the number {}, so there is nothing to learn", origin, samples[0].label);
  }

  /// Such as a slip of the decimal point, or a code for no value.
  void warn_of_gaps(std::span<const Sample> samples, bool /*to_be_split*/, const Log& log) const override {
    constexpr double kFarOut = 8;
    const Sample& furthest =
        *std::ranges::max_element(samples, {}, [](const Sample& sample) { return std::abs(sample.target[0]); });
    if (std::abs(furthest.target[0]) > kFarOut)
      log.warn("{} has the number {}, far from the others; if that is a slip, it costs much accuracy",
               furthest.source.path, furthest.label);
  }

  /// Split conformal prediction: the rank allows for the new picture being one more among these.
  void finish_calibration(const Array& rows, std::span<const Sample> samples, Calibration& calibration) const override {
    std::vector<double> errors;
    for (int64_t i = 0; i < std::ssize(samples); ++i)
      errors.push_back(std::abs(rows.row(i)[0] - samples[i].target[0]) * classes().spread);
    std::ranges::sort(errors, std::greater());
    const int64_t misses = (std::ssize(errors) + 1) / kTimesForOneMiss;
    if (misses > 0) calibration.margin = errors[misses - 1];
  }

  Prediction answer(std::span<const float> output, const Calibration& calibration, int /*top_k*/) const override {
    const double value = classes().centre + classes().spread * output[0];
    Prediction prediction{.value = value};
    if (calibration.margin >= 0) prediction.interval = {value - calibration.margin, value + calibration.margin};
    return prediction;
  }

  std::unique_ptr<Scorer> scorer(const Calibration& calibration) const override {
    return std::make_unique<NumberScorer>(classes(), calibration.margin);
  }

  /// The evidence is for the number being as far from the usual one as it is.
  std::vector<float> evidence_slopes(std::span<const float> output, const Calibration& /*calibration*/,
                                     int64_t /*index*/) const override {
    return {std::copysign(1.0F, output[0])};
  }

  std::pair<const char*, const char*> onnx_output() const override { return {"Identity", "value"}; }

 private:
  Classes learn(Part& part, const DataSettings& settings) const override {
    Classes learned{.names = configured_classes(settings).names};
    if (learned.names.size() > 1)
      fail<UsageError>("data.class_names has several names, but regression gives one number");
    if (learned.names.empty()) learned.names = {part.label_title.empty() ? "value" : part.label_title};
    std::vector<double> numbers = read_numbers(part);
    std::ranges::sort(numbers);  // So that the sums do not depend on the list's order.
    const auto count = static_cast<double>(numbers.size());
    learned.centre = std::ranges::fold_left(numbers, 0.0, std::plus()) / count;
    double squares = 0;
    for (const double number : numbers) squares += std::pow(number - learned.centre, 2);
    if (squares > 0) learned.spread = std::sqrt(squares / count);
    set_targets(part, learned);
    return learned;
  }
};

}  // namespace

template <>
std::unique_ptr<Task> make_task_of_kind<TaskKind::regression>(Classes classes) {
  return std::make_unique<Regression>(std::move(classes));
}

}  // namespace vit
