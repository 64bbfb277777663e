#pragma once

#include "ops/replay.h"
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

  /// Adds the examples' loss, their figure and their number to `totals` [3]. All but the examples must be the same
  /// in every call.
  void run(const Model& model, const StepExamples& examples, Gradients& gradients, const Tensor& totals);

 private:
  /// `tensors` are on the device: the inputs and the targets; and if they are mixed, the partners' targets and the
  /// share.
  Tensor run_in_parts(const Model& model, const StepExamples& examples, std::span<const Tensor> tensors,
                      Gradients& gradients) const;

  const Objective* objective_;
  const TrainSettings* settings_;
  const TrainingContext* context_;
  int64_t micro_batch_;  // It shrinks if a GPU runs out of memory.
  ops::Replay replay_;
};

}  // namespace vit
