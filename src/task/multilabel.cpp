// Any number of tags for each image. A target has 0 or 1 for each tag, and the outputs are their log-odds.

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "metrics/tag_scorer.h"
#include "task/tag_labels.h"
#include "task/task.h"

namespace vit {
namespace {

/// With fewer held-out images of a tag, its best F1 is mostly chance.
constexpr int64_t kFewestForThreshold = 5;
/// Even a tag that the model hardly finds is not put on most pictures.
constexpr double kLowestThreshold = 0.1;

class Multilabel : public Task {
 public:
  using Task::Task;

  TaskKind kind() const override { return TaskKind::multilabel; }
  std::string describe() const override { return fmt::format("{} tags ({})", outputs(), first_few(classes().names)); }

  void assign_targets(Part& part, ListNumbers /*list_numbers*/) const override { assign_tags(part, classes()); }

  std::string label_of(const Sample& sample) const override { return tags_text(classes().names, sample.target); }

  void require_learnable(std::span<const Sample> samples, const std::string& origin) const override {
    if (samples.empty()) fail("{}: none of its images can be read", origin);
    if (std::ssize(tags_that_never_vary(samples)) == outputs())
      fail("{}: all its images have the same tags, so there is nothing to learn", origin);
  }

  void warn_of_gaps(std::span<const Sample> samples, bool /*to_be_split*/, const Log& log) const override {
    if (const auto constant = tags_that_never_vary(samples); !constant.empty())
      log.warn("these tags are on all of the training images or on none, so they are not learned: {}",
               first_few(constant));
  }

  /// For calibrated probabilities, F1 is best at half of its best value (Lipton, Elkan and Naryanaswamy, 2014). That is
  /// steadier than the place where these few images have their best.
  void finish_calibration(const Array& rows, std::span<const Sample> samples, Calibration& calibration) const override {
    for (int64_t tag = 0; tag < outputs(); ++tag) {
      std::vector<Ranked> ranked;
      for (int64_t i = 0; i < std::ssize(samples); ++i)
        ranked.push_back({rows.row(i)[tag], samples[i].target[tag] > 0});
      if (std::ranges::count_if(ranked, &Ranked::is_positive) < kFewestForThreshold) continue;
      calibration.thresholds[classes().names[tag]] = std::max(kLowestThreshold, ranking_scores(ranked).best_f1 / 2);
    }
  }

  Prediction answer(std::span<const float> logits, const Calibration& calibration, int top_k) const override {
    Prediction prediction{.top = likeliest(classes().names, tag_probabilities(logits, calibration), outputs())};
    for (const ClassProbability& tag : prediction.top) {
      if (tag.probability >= threshold_of(tag.label, calibration)) prediction.tags.push_back(tag);
    }
    prediction.top.resize(std::clamp<int64_t>(top_k, 1, outputs()));
    return prediction;
  }

  std::unique_ptr<Scorer> scorer(const Calibration& calibration) const override {
    return std::make_unique<TagScorer>(classes().names, calibration);
  }

  std::vector<float> evidence_slopes(std::span<const float> logits, const Calibration& /*calibration*/,
                                     int64_t index) const override {
    std::vector<float> slopes(logits.size());
    slopes[index] = 1;
    return slopes;
  }

  std::pair<const char*, const char*> onnx_output() const override { return {"Sigmoid", "probabilities"}; }

 private:
  Classes learn(Part& part, const DataSettings& settings) const override { return learn_tags(part, settings); }

  std::vector<std::string> tags_that_never_vary(std::span<const Sample> samples) const {
    std::vector<std::string> names;
    for (int64_t tag = 0; tag < outputs(); ++tag) {
      const auto as_first = [&](const Sample& sample) { return sample.target[tag] == samples[0].target[tag]; };
      if (std::ranges::all_of(samples, as_first)) names.push_back(classes().names[tag]);
    }
    return names;
  }
};

}  // namespace

template <>
std::unique_ptr<Task> make_task_of_kind<TaskKind::multilabel>(Classes classes) {
  return std::make_unique<Multilabel>(std::move(classes));
}

}  // namespace vit
