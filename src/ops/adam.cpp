#include "ops/adam.h"

#include <ATen/ATen.h>

#include "kernels/rows.h"

namespace vit::ops {
namespace {

void plain_adam(const Trained& tensors, const AdamStep& step) {
  const auto& [weights, grads, first, second] = tensors;
  const std::vector steps(weights.size(), at::full({}, step.index + 1, weights[0].options().requires_grad(false)));
  if (step.decoupled) {
    at::_fused_adamw_(weights, grads, first, second, {}, steps, step.rate, step.beta1, step.beta2, step.decay, step.eps,
                      false, false);
  } else {
    at::_fused_adam_(weights, grads, first, second, {}, steps, step.rate, step.beta1, step.beta2, step.decay, step.eps,
                     false, false);
  }
  at::_foreach_zero_(grads);
}

/// All the tensors in one parallel pass.
void tuned_adam(const Trained& tensors, const AdamStep& step) {
  constexpr int64_t kPiece = 32768;
  const auto narrow = [](double value) { return static_cast<float>(value); };
  const kernels::AdamStep terms{narrow(1 - step.rate * step.decay),
                                narrow(step.rate / (1 - std::pow(step.beta1, step.index + 1))),
                                narrow(step.beta1),
                                narrow(step.beta2),
                                narrow(1 / std::sqrt(1 - std::pow(step.beta2, step.index + 1))),
                                narrow(step.eps)};
  std::vector<std::pair<size_t, int64_t>> pieces;
  for (size_t i = 0; i < tensors.weights.size(); ++i) {
    for (int64_t first = 0; first < tensors.weights[i].numel(); first += kPiece) pieces.emplace_back(i, first);
  }
  parallel_for(std::ssize(pieces), [&](int64_t piece) {
    const auto [i, first] = pieces[piece];
    const auto at = [&](const std::vector<Tensor>& list) { return list[i].data_ptr<float>() + first; };
    kernels::adam_update(terms, std::min(kPiece, tensors.weights[i].numel() - first), at(tensors.weights),
                         at(tensors.grads), at(tensors.first), at(tensors.second));
  });
}

}  // namespace

void adam(const Trained& tensors, const AdamStep& step, const Pass& pass) {
  (step.decoupled && backend_for(tensors.weights[0].device(), pass) == BackendKind::tuned ? tuned_adam : plain_adam)(
      tensors, step);
}

}  // namespace vit::ops
