// One class for each image. A target is the class's index, and the outputs are logits.

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "metrics/class_scorer.h"
#include "task/class_labels.h"
#include "task/task.h"

namespace vit {
namespace {

class Multiclass : public Task {
 public:
  using Task::Task;

  TaskKind kind() const override { return TaskKind::multiclass; }
  std::string describe() const override {
    return fmt::format("{} classes ({})", outputs(), first_few(classes().names));
  }

  void assign_targets(Part& part, ListNumbers list_numbers) const override {
    assign_classes(part, classes(), list_numbers);
  }

  std::string label_of(const Sample& sample) const override { return classes().names[class_of(sample)]; }

  void require_learnable(std::span<const Sample> samples, const std::string& origin) const override {
    const auto present = classes_where(samples, [](int64_t size) { return size > 0; });
    if (present.empty()) fail("{}: none of its images can be read", origin);
    if (present.size() > 1) return;
    fail(
        "{}: found only one class, `{}`; a classifier needs at least two. If this is one class's folder, give the "
        "folder above it",
        origin, present[0]);
  }

  void warn_of_gaps(std::span<const Sample> samples, bool to_be_split, const Log& log) const override {
    const auto absent = classes_where(samples, [](int64_t size) { return size == 0; });
    if (!absent.empty()) log.warn("no training images for: {}", first_few(absent));
    const auto single = classes_where(samples, [](int64_t size) { return size == 1; });
    if (to_be_split && !single.empty())
      log.warn("these classes have one image, which stays in training and is not evaluated: {}", first_few(single));
    const auto is_number = [](const std::string& name) { return parse_number(name).has_value(); };
    if (outputs() > 2 && classes().list_numbers == ListNumbers::labels &&
        std::ranges::all_of(classes().names, is_number))
      log.info("The list's numbers are taken as classes; if they are grades or amounts, try --task regression");
    std::vector<std::string> rare;
    for (const size_t index : rare_among(class_sizes(samples, outputs()))) rare.push_back(classes().names[index]);
    if (!rare.empty())
      log.info("Few images show {}, so the run judges by how well each class does, whatever its size", first_few(rare));
  }

  Prediction answer(std::span<const float> logits, const Calibration& calibration, int top_k) const override {
    const std::vector<double> logs = log_probabilities(logits, calibration.temperature);
    std::vector<double> probabilities;
    for (const double log : logs) probabilities.push_back(std::exp(log));
    Prediction prediction{.top = likeliest(classes().names, probabilities, top_k)};
    auto& top = prediction.top;
    const int64_t chosen = chosen_class(logs, classes().names, calibration);
    if (std::erase_if(top, [&](const ClassProbability& each) { return each.index == chosen; }) == 0) top.pop_back();
    top.insert(top.begin(), {classes().names[chosen], probabilities[chosen], chosen});
    return prediction;
  }

  std::unique_ptr<Scorer> scorer(const Calibration& calibration) const override {
    return std::make_unique<ClassScorer>(classes().names, calibration);
  }

  /// The evidence is the class's log-odds: its logit, less the log-sum-exp of the others'.
  std::vector<float> evidence_slopes(std::span<const float> logits, const Calibration& calibration,
                                     int64_t index) const override {
    std::vector<float> others(logits.begin(), logits.end());
    others[index] = std::numeric_limits<float>::lowest();
    std::vector<float> slopes;
    for (const double log : log_probabilities(others, calibration.temperature))
      slopes.push_back(static_cast<float>(-std::exp(log)));
    slopes[index] = 1;
    return slopes;
  }

  std::pair<const char*, const char*> onnx_output() const override { return {"Softmax", "probabilities"}; }

 private:
  Classes learn(Part& part, const DataSettings& settings) const override { return learn_classes(part, settings); }

  std::vector<std::string> classes_where(std::span<const Sample> samples, bool (*size_matches)(int64_t)) const {
    const std::vector<int64_t> sizes = class_sizes(samples, outputs());
    std::vector<std::string> names;
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (size_matches(sizes[i])) names.push_back(classes().names[i]);
    }
    return names;
  }
};

}  // namespace

template <>
std::unique_ptr<Task> make_task_of_kind<TaskKind::multiclass>(Classes classes) {
  return std::make_unique<Multiclass>(std::move(classes));
}

}  // namespace vit
