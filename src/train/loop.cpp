#include "train/loop.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include "base/error.h"

namespace vit {
namespace {

/// Other processors may have rounded differently.
void start_from_the_same_weights(const Model& model, const Ranks& ranks) {
  if (ranks.count() == 1) return;
  for (const auto& [name, weight] : model.state_dict()) {
    const Tensor copy = weight.cpu().clone();
    ranks.broadcast(copy.data_ptr(), static_cast<int64_t>(copy.nbytes()));
    weight.copy_(copy);
  }
}

}  // namespace

TrainingLoop::TrainingLoop(Model& model, const Objective& objective, const TrainSettings& settings, int64_t micro_batch,
                           const TrainingContext& context)
    : model_(&model),
      objective_(&objective),
      settings_(&settings),
      context_(&context),
      backpropagation_(objective, settings, micro_batch, context),
      optimizer_(model, settings, context.pass(), context.ranks),
      totals_(at::zeros({3}, at::device(model.device()))) {
  start_from_the_same_weights(model, context.ranks);
  if (settings.ema_decay > 0) average_.emplace(model.architecture(), arrays_of(model.state_dict()), model.device());
}

void TrainingLoop::take_step(Sampler& sampler, const Loader& loader, int64_t total_steps) {
  const Stopwatch watch;
  const std::vector<Sample> examples = sampler.examples_of(step_);
  const Range own = context_->ranks.share_of(std::ssize(examples));
  if (own.count > 0) {
    const double epochs_left =
        static_cast<double>(total_steps - step_) / static_cast<double>(sampler.steps_per_epoch());
    const StepExamples loaded{step_, own, loader.batch(examples, own, step_, epochs_left),
                              objective_->targets_of(examples)};
    throughput_.seconds_on_data += watch.seconds();
    backpropagation_.run(*model_, loaded, optimizer_.gradients(), totals_);
  }
  if (totals_.is_cpu()) require_finite(totals_[0]);  // A GPU is not made to wait for this.
  optimizer_.step(step_, settings_->lr * scheduled_rate(*settings_, step_, total_steps));
  ++step_;
  if (average_) update_average(*average_);
  pace_.wait_for_the_step_before(model_->device());
  throughput_.images += std::ssize(examples);
  throughput_.seconds += watch.seconds();
}

Figures TrainingLoop::take_figures() {
  const Tensor totals = totals_of_all().to(at::kDouble);
  require_finite(totals[0]);
  totals_.zero_();
  return {{"loss", (totals[0] / totals[2]).item<double>()},
          {objective_->figure_name(), (totals[1] / totals[2]).item<double>()}};
}

void TrainingLoop::require_finite_weights() const {
  for (const auto& [name, weight] : model_->state_dict()) require_finite(weight.sum());
}

Arrays TrainingLoop::state() const {
  Arrays state{{"totals", array_of(totals_of_all())}};
  add_under(state, "optimizer/", arrays_of(optimizer_.state()));
  if (average_) add_under(state, "average/", arrays_of(average_->state_dict()));
  return state;
}

void TrainingLoop::restore(int64_t step, const Arrays& state) {
  step_ = step;
  if (context_->ranks.is_first()) totals_.copy_(tensor_of(state.at("totals")));
  for (const auto& [name, moment] : optimizer_.state()) moment.copy_(tensor_of(state.at("optimizer/" + name)));
  if (average_) average_->assign(under(state, "average/"));
}

Tensor TrainingLoop::totals_of_all() const {
  Tensor totals = totals_.cpu().clone();
  context_->ranks.sum({totals.data_ptr<float>(), 3});
  return totals;
}

void TrainingLoop::require_finite(const Tensor& value) const {
  if (std::isfinite(value.item<double>())) return;
  fail(
      "the loss or the weights became NaN by step {}; checkpoints saved before that are intact. Try a lower --lr, or "
      "train.clip_norm",
      step_ + 1);
}

void TrainingLoop::update_average(const Model& average) const {
  const at::NoGradGuard no_grad;
  std::vector<Tensor> means;
  std::vector<Tensor> weights;
  for (const ParameterId id : model_->trained_parameters()) {
    means.push_back(average.tensor(id));
    weights.push_back(model_->tensor(id));
    ops::mark_changed(means.back());
  }
  // A short memory at first, so that the random start is soon forgotten.
  const auto now = static_cast<double>(step_);
  at::_foreach_lerp_(means, weights, 1 - std::min(settings_->ema_decay, now / (now + 9)));
}

}  // namespace vit
