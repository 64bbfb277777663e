#include "engine/optimizer.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <cmath>
#include <numbers>

#include "base/parallel.h"
#include "kernels/rows.h"

namespace vit {
namespace {

/// A view with one row per output. Kernels are channels last.
Tensor as_matrix(const Tensor& weight) {
  return weight.dim() == 4 ? weight.permute({0, 2, 3, 1}).view({weight.size(0), -1}) : weight;
}

/// Pushes the singular values of a matrix towards 1 with five Newton-Schulz steps (Jordan et al., 2024).
Tensor orthogonalize(const Tensor& matrix, ops::Precision precision) {
  const bool tall = matrix.size(0) > matrix.size(1);
  Tensor x = (tall ? matrix.t() : matrix) / (matrix.norm() + 1e-7);
  if (precision == ops::Precision::bf16) x = x.to(at::kBFloat16);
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
  if (now < warmup) return (now + 1) / warmup;
  const double done = (now - warmup) / (static_cast<double>(total) - warmup);
  if (settings.schedule == ScheduleKind::cosine) return (1 + std::cos(std::numbers::pi * done)) / 2;
  return settings.schedule == ScheduleKind::linear ? 1 - done : 1;
}

Optimizer::Optimizer(const Vit& model, const TrainSettings& settings, ops::Pass pass)
    : settings_(settings), pass_(std::move(pass)) {
  for (const Parameter& parameter : model.parameters()) {
    const Tensor& weight = *parameter.tensor;
    if (!weight.requires_grad()) continue;
    const bool is_matrix = parameter.kind == ParameterKind::matrix || parameter.kind == ParameterKind::kernel;
    // The layers that touch pixels or classes are not maps between features, which is what Muon is for.
    const bool is_inner =
        is_matrix && weight.size(1) > model.settings().in_channels && !parameter.name.starts_with("head");
    const Group wanted{.muon = settings.optimizer == OptimizerKind::muon && is_inner,
                       .rate_scale = std::pow(settings.layer_decay, model.settings().depth + 1 - parameter.layer),
                       .decay = is_matrix ? settings.weight_decay : 0};
    auto group = std::ranges::find_if(groups_, [&](const Group& other) {
      return other.muon == wanted.muon && other.rate_scale == wanted.rate_scale && other.decay == wanted.decay;
    });
    if (group == groups_.end()) group = groups_.insert(group, wanted);
    group->weights.push_back(weight);
    group->grads.push_back(grads_.emplace_back(weight.mutable_grad() = at::zeros_like(weight)));
    group->first.push_back(state_["first/" + parameter.name] = at::zeros_like(weight));
    if (!wanted.muon && settings.optimizer != OptimizerKind::sgd) {
      group->second.push_back(state_["second/" + parameter.name] = at::zeros_like(weight));
    }
  }
}

void Optimizer::step(int64_t step, double rate) {
  const at::NoGradGuard no_grad;
  if (settings_.clip_norm > 0) clip();
  for (const Group& group : groups_) {
    const bool is_adam = !group.second.empty();
    const bool decoupled = settings_.optimizer != OptimizerKind::adam || group.decay == 0;
    if (is_adam && decoupled && ops::is_tuned(group.weights[0].device(), pass_)) {
      tuned_adam(group, step, rate * group.rate_scale);
    } else {
      if (is_adam) adam(group, step, rate * group.rate_scale);
      if (group.muon) muon(group, rate * group.rate_scale);
      if (!is_adam && !group.muon) sgd(group, rate * group.rate_scale);
      at::_foreach_zero_(group.grads);
    }
    for (const Tensor& weight : group.weights) ops::mark_changed(weight);
  }
}

void Optimizer::clip() const {
  const Tensor norm = at::stack(at::_foreach_norm(grads_)).norm();
  at::_foreach_mul_(grads_, (settings_.clip_norm / (norm + 1e-6)).clamp_max(1));
}

/// All the tensors in one parallel pass, which clears the gradients as well.
void Optimizer::tuned_adam(const Group& group, int64_t step, double rate) const {
  constexpr int64_t kPiece = 32768;
  const auto narrow = [](double value) { return static_cast<float>(value); };
  const kernels::AdamStep terms{narrow(1 - rate * group.decay),
                                narrow(rate / (1 - std::pow(settings_.beta1, step + 1))),
                                narrow(settings_.beta1),
                                narrow(settings_.beta2),
                                narrow(1 / std::sqrt(1 - std::pow(settings_.beta2, step + 1))),
                                narrow(settings_.eps)};
  std::vector<std::pair<size_t, int64_t>> pieces;
  for (size_t i = 0; i < group.weights.size(); ++i) {
    for (int64_t first = 0; first < group.weights[i].numel(); first += kPiece) pieces.emplace_back(i, first);
  }
  parallel_for(std::ssize(pieces), [&](int64_t piece) {
    const auto [i, first] = pieces[piece];
    const auto at = [&](const std::vector<Tensor>& tensors) { return tensors[i].data_ptr<float>() + first; };
    kernels::adam_update(terms, std::min(kPiece, group.weights[i].numel() - first), at(group.weights), at(group.grads),
                         at(group.first), at(group.second));
  });
}

void Optimizer::adam(const Group& group, int64_t step, double rate) const {
  const std::vector<Tensor> steps(group.weights.size(),
                                  at::full({}, step + 1, group.weights[0].options().requires_grad(false)));
  const TrainSettings& s = settings_;
  if (s.optimizer == OptimizerKind::adam) {
    at::_fused_adam_(group.weights, group.grads, group.first, group.second, {}, steps, rate, s.beta1, s.beta2,
                     group.decay, s.eps, false, false);
  } else {
    at::_fused_adamw_(group.weights, group.grads, group.first, group.second, {}, steps, rate, s.beta1, s.beta2,
                      group.decay, s.eps, false, false);
  }
}

void Optimizer::sgd(const Group& group, double rate) const {
  at::_fused_sgd_(group.weights, group.grads, group.first, group.decay, settings_.momentum, rate, /*dampening=*/0,
                  /*nesterov=*/true, /*maximize=*/false, /*is_first_step=*/false);
}

void Optimizer::muon(const Group& group, double rate) const {
  parallel_for(std::ssize(group.weights), [&](int64_t i) {
    const at::NoGradGuard no_grad;
    const Tensor weight = as_matrix(group.weights[i]);
    group.first[i].mul_(settings_.momentum).add_(group.grads[i]);
    const Tensor update =
        orthogonalize(as_matrix(group.grads[i].add_(group.first[i], settings_.momentum)), pass_.precision);
    // This gives the update AdamW's typical size, so that one rate serves both.
    const double size = 0.2 * std::sqrt(std::max(weight.size(0), weight.size(1)));
    weight.mul_(1 - rate * group.decay).add_(update, -rate * size);
  });
}

}  // namespace vit
