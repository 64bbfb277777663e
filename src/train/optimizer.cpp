#include "train/optimizer.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <cmath>
#include <numbers>

#include "base/parallel.h"

namespace vit {
namespace {

/// A view with one row per output. Kernels are channels last.
Tensor as_matrix(const Tensor& weight) {
  return weight.dim() == 4 ? weight.permute({0, 2, 3, 1}).view({weight.size(0), -1}) : weight;
}

/// Pushes the singular values of a matrix towards 1 with five Newton-Schulz steps (Jordan et al., 2024).
Tensor orthogonalize(const Tensor& matrix, Precision precision) {
  const bool tall = matrix.size(0) > matrix.size(1);
  Tensor x = (tall ? matrix.t() : matrix) / (matrix.norm() + 1e-7);
  x = x.to(ops::type_of(precision));
  for (int i = 0; i < 5; ++i) {
    const Tensor gram = at::mm(x, x.t());
    x = at::addmm(x, at::addmm(gram, gram, gram, -4.7750, 2.0315), x, 3.4445);
  }
  return tall ? x.t() : x;
}

}  // namespace

double scheduled_rate(const TrainSettings& settings, int64_t step, int64_t total) {
  const auto now = static_cast<double>(step);
  const double warmup = std::round(settings.warmup * static_cast<double>(total));
  const double rising = (now + 1) / std::max({warmup, static_cast<double>(settings.min_warmup_steps), 1.0});
  if (now < warmup) return rising;
  const double done = (now - warmup) / (static_cast<double>(total) - warmup);
  if (settings.schedule == ScheduleKind::cosine) return std::min(rising, (1 + std::cos(std::numbers::pi * done)) / 2);
  return std::min(rising, settings.schedule == ScheduleKind::linear ? 1 - done : 1);
}

Optimizer::Optimizer(const Model& model, const TrainSettings& settings, ops::Pass pass, const Ranks& ranks)
    : settings_(settings), pass_(std::move(pass)), gradients_(model, ranks, pass_.precision) {
  const Architecture& architecture = model.architecture();
  for (const ParameterId id : model.trained_parameters()) {
    const Parameter& parameter = architecture.parameters[id];
    const Tensor& weight = model.tensor(id);
    // The layers that touch pixels or outputs are not maps between features, which is what Muon is for.
    const bool is_inner = parameter.is_matrix() && parameter.shape[1] > architecture.settings.in_channels &&
                          parameter.role != ParameterRole::head;
    const bool left_to_adamw = settings.optimizer == OptimizerKind::muon && !is_inner;
    const Group wanted{.kind = left_to_adamw ? OptimizerKind::adamw : settings.optimizer,
                       .rate_scale = std::pow(settings.layer_decay, architecture.depth() + 1 - parameter.layer),
                       .decay = parameter.is_matrix() ? settings.weight_decay : 0};
    auto group = std::ranges::find_if(groups_, [&](const Group& other) {
      return other.kind == wanted.kind && other.rate_scale == wanted.rate_scale && other.decay == wanted.decay;
    });
    if (group == groups_.end()) group = groups_.insert(group, wanted);
    group->tensors.weights.push_back(weight);
    group->tensors.grads.push_back(weight.grad());
    group->tensors.first.push_back(state_["first/" + parameter.name] = at::zeros_like(weight));
    if (wanted.kind == OptimizerKind::adam || wanted.kind == OptimizerKind::adamw) {
      group->tensors.second.push_back(state_["second/" + parameter.name] = at::zeros_like(weight));
    }
  }
}

void Optimizer::step(int64_t step, double rate) {
  const at::NoGradGuard no_grad;
  gradients_.finish();
  if (settings_.clip_norm > 0) gradients_.clip(settings_.clip_norm);
  for (Group& group : groups_) {
    const double own_rate = rate * group.rate_scale;
    if (group.kind == OptimizerKind::muon) {
      muon(group, own_rate);
    } else if (group.kind == OptimizerKind::sgd) {
      sgd(group, own_rate);
    } else {
      const bool decoupled = group.kind == OptimizerKind::adamw || group.decay == 0;
      ops::adam(group.tensors,
                {step, own_rate, group.decay, decoupled, settings_.beta1, settings_.beta2, settings_.eps}, pass_);
    }
    for (const Tensor& weight : group.tensors.weights) ops::mark_changed(weight);
  }
}

void Optimizer::sgd(const Group& group, double rate) const {
  at::_fused_sgd_(group.tensors.weights, group.tensors.grads, group.tensors.first, group.decay, settings_.momentum,
                  rate, /*dampening=*/0,
                  /*nesterov=*/true, /*maximize=*/false, /*is_first_step=*/false);
  at::_foreach_zero_(group.tensors.grads);
}

void Optimizer::muon(Group& group, double rate) const {
  const auto& [weights, grads, momenta, unused] = group.tensors;
  const bool on_cpu = weights[0].is_cpu();
  const ThreadLimit threads(on_cpu ? thread_count() : 1);  // A recording takes one thread's launches.
  const auto turn_gradients_into_updates = [&](std::span<const Tensor> /*inputs*/) {
    parallel_for(std::ssize(weights), [&](int64_t i) {
      const at::NoGradGuard no_grad;
      momenta[i].mul_(settings_.momentum).add_(grads[i]);
      const Tensor matrix = as_matrix(grads[i].add_(momenta[i], settings_.momentum));
      // This gives the update AdamW's typical size, so that one rate serves both.
      const double size = 0.2 * std::sqrt(std::max(matrix.size(0), matrix.size(1)));
      matrix.copy_(orthogonalize(matrix, pass_.precision)).mul_(size);
    });
  };
  group.replay.run(weights[0].device(), {}, turn_gradients_into_updates);
  at::_foreach_mul_(weights, 1 - rate * group.decay);
  at::_foreach_add_(weights, grads, -rate);
  at::_foreach_zero_(grads);
}

}  // namespace vit
