#pragma once

#include "train/context.h"
#include "train/gradients.h"
#include "train/loader.h"
#include "train/objective.h"

namespace vit {

/// This process's part of one step's examples.
struct StepExamples {
  int64_t step = 0;
  Range own;
  Batch batch;     ///< Of `own`.
  Tensor targets;  ///< Of all the step's examples, on the CPU.
};

/// Adds the gradient of a step's mean loss to the model's, in micro-batches that fit the memory.
class Backpropagation {
 public:
  /// The references must outlive it.
  Backpropagation(const Objective& objective, const TrainSettings& settings, int64_t micro_batch,
                  const TrainingContext& context)
      : objective_(&objective), settings_(&settings), context_(&context), micro_batch_(micro_batch) {}

  /// Returns `totals` [3] with the examples' loss, their figure and their number added.
  Tensor run(const Model& model, const StepExamples& examples, Gradients& gradients, const Tensor& totals);

 private:
  Tensor run_in_parts(const Model& model, const StepExamples& examples, Gradients& gradients, Tensor totals) const;

  const Objective* objective_;
  const TrainSettings* settings_;
  const TrainingContext* context_;
  int64_t micro_batch_;  // It shrinks if a GPU runs out of memory.
};

}  // namespace vit
