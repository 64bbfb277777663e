#pragma once

#include "base/log.h"
#include "config/calibration.h"
#include "config/classes.h"
#include "metrics/scores.h"
#include "weights/array.h"

namespace vit {

/// What a model's outputs mean: how labels become targets, and outputs become answers and scores. The half of a task
/// that needs gradients is its Objective, in train/objective.h.
class Task {
 public:
  explicit Task(Classes classes) : classes_(std::move(classes)) {}
  virtual ~Task() = default;

  virtual TaskKind kind() const = 0;
  const Classes& classes() const { return classes_; }
  int64_t outputs() const { return std::ssize(classes_.names); }

  /// Such as "3 classes (car, moto, truck)".
  virtual std::string describe() const = 0;

  /// For training: settles the classes from the labels, unless the config has, and assigns the targets.
  void learn_from(Part& part, const DataSettings& settings) { classes_ = learn(part, settings); }

  /// Sets each sample's target and stratum. Refuses labels that it does not know, or could read in two ways.
  virtual void assign_targets(Part& part, ListNumbers list_numbers) const = 0;

  /// The label that gives this sample's target, in terms of the classes' names.
  virtual std::string label_of(const Sample& sample) const = 0;

  /// Throws if nothing could be learned from these samples of `origin`.
  virtual void require_learnable(std::span<const Sample> samples, const std::string& origin) const = 0;

  /// Says what these training samples will not teach. With `to_be_split`, also what no split of them will score.
  virtual void warn_of_gaps(std::span<const Sample> samples, bool to_be_split, const Log& log) const = 0;

  /// Sets what answers need beside calibrated outputs, from the `rows` of outputs for samples that were held out.
  virtual void finish_calibration(const Array& /*rows*/, std::span<const Sample> /*samples*/,
                                  Calibration& /*calibration*/) const {}

  virtual Prediction answer(std::span<const float> outputs, const Calibration& calibration, int top_k) const = 0;
  virtual std::unique_ptr<Scorer> scorer(const Calibration& calibration) const = 0;

  /// For heat maps: how the evidence for output `index` changes with each output.
  virtual std::vector<float> evidence_slopes(std::span<const float> outputs, const Calibration& calibration,
                                             int64_t index) const = 0;

  /// The ONNX operator that turns calibrated outputs into answers, and the name of its result.
  virtual std::pair<const char*, const char*> onnx_output() const = 0;

  /// Whether the sample has the class or the tag of that index, and how many have the one of that name.
  bool has(const Sample& sample, int64_t index) const;
  int64_t count_with(const std::string& name, std::span<const Sample> samples) const;
  int64_t index_of(const std::string& name) const;

  /// `rows` has the outputs for each sample.
  Scores score(const Array& rows, std::span<const Sample> samples, const Calibration& calibration = {}) const;

 private:
  virtual Classes learn(Part& part, const DataSettings& settings) const = 0;

  Classes classes_;
};

std::unique_ptr<Task> make_task(TaskKind kind, Classes classes);

/// Each task's own file specialises this.
template <TaskKind kKind>
std::unique_ptr<Task> make_task_of_kind(Classes classes);

/// The `top_k` likeliest of `names`, in that order.
std::vector<ClassProbability> likeliest(const std::vector<std::string>& names, std::span<const double> probabilities,
                                        int64_t top_k);

}  // namespace vit
