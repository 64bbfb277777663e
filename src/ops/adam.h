#pragma once

#include "ops/backend.h"

namespace vit::ops {

/// Weights with their gradients and moments, in step.
struct Trained {
  std::vector<Tensor> weights;
  std::vector<Tensor> grads;
  std::vector<Tensor> first;
  std::vector<Tensor> second;
};

struct AdamStep {
  int64_t index = 0;  ///< From 0.
  double rate = 0;
  double decay = 0;
  bool decoupled = true;  ///< As in AdamW.
  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;
};

/// Also clears the gradients.
void adam(const Trained& tensors, const AdamStep& step, const Pass& pass);

}  // namespace vit::ops
