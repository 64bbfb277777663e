#pragma once

#include "base/log.h"
#include "config/classes.h"
#include "metrics/scores.h"
#include "weights/array.h"

namespace vit {

/// What a model's outputs mean: how labels become targets, and outputs become answers and scores. The half of a task
/// that needs gradients is its Objective, in train/objective.h.
class Task {
 public:
  virtual ~Task() = default;

  virtual const Classes& classes() const = 0;
  int64_t outputs() const { return std::ssize(classes().names); }

  /// For training: settles the classes from the labels, unless the config has, and assigns the targets.
  virtual void learn_from(Part& part, const DataSettings& settings) = 0;

  /// Sets each sample's target and stratum. Refuses labels that it does not know, or could read in two ways.
  virtual void assign_targets(Part& part, ListNumbers list_numbers) const = 0;

  /// The label that gives this sample's target, in terms of the classes' names.
  virtual std::string label_of(const Sample& sample) const = 0;

  /// Throws if nothing could be learned from these samples of `origin`.
  virtual void require_learnable(std::span<const Sample> samples, const std::string& origin) const = 0;

  /// Says what these training samples will not teach. With `to_be_split`, also what no split of them will score.
  virtual void warn_of_gaps(std::span<const Sample> samples, bool to_be_split, const Log& log) const = 0;

  virtual Prediction answer(std::span<const float> outputs, const Calibration& calibration, int top_k) const = 0;
  virtual std::unique_ptr<Scorer> scorer(const Calibration& calibration) const = 0;

  /// For heat maps: how the evidence for output `index` changes with each output.
  virtual std::vector<float> evidence_slopes(std::span<const float> outputs, const Calibration& calibration,
                                             int64_t index) const = 0;

  /// The ONNX operator that turns calibrated outputs into answers, and the name of its result.
  virtual std::pair<const char*, const char*> onnx_output() const = 0;

  /// `rows` has the outputs for each sample.
  Scores score(const Array& rows, std::span<const Sample> samples, const Calibration& calibration = {}) const;
};

std::unique_ptr<Task> make_task(TaskKind kind, Classes classes);

/// Each task's own file specialises this.
template <TaskKind kKind>
std::unique_ptr<Task> make_task_of_kind(Classes classes);

}  // namespace vit
