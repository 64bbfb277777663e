#include "train/backpropagation.h"

#include <ATen/ATen.h>

namespace vit {
namespace {

/// Lets the processes begin to sum each block's gradients as soon as the backward pass has left it.
Model::Observer summing_early(Gradients& gradients) {
  return [&gradients](int64_t block, const Tensor& tokens) {
    if (tokens.requires_grad())
      tokens.register_hook([&gradients, block](const Tensor&) { gradients.done_from(block + 1); });
  };
}

}  // namespace

Tensor Backpropagation::run(const Model& model, const StepExamples& examples, Gradients& gradients,
                            const Tensor& totals) {
  // A GPU draws its own dropout masks.
  if (model.device().is_cuda())
    at::manual_seed(stream_key(settings_->seed, Purpose::dropout, examples.step, examples.own.first));
  while (true) {
    try {
      return run_in_parts(model, examples, gradients, totals);
    } catch (const c10::OutOfMemoryError&) {
      const int64_t tried = std::min(micro_batch_, examples.own.count);
      if (tried == 1 || gradients.shared()) throw;  // Other processes may have summed some gradients already.
      micro_batch_ = ceil_div(tried, 2);
      gradients.clear();
      context_->log.info("Out of GPU memory, so each batch now runs in parts of {}", micro_batch_);
    }
  }
}

Tensor Backpropagation::run_in_parts(const Model& model, const StepExamples& examples, Gradients& gradients,
                                     Tensor totals) const {
  const auto& [step, own, batch, all_targets] = examples;
  const auto own_part = [&](const Tensor& all) {
    return to_device(all.narrow(0, own.first, own.count), model.device());
  };
  const bool mixed = batch.share < 1;
  const Tensor targets = own_part(all_targets);
  const Tensor partners = mixed ? own_part(all_targets.flip(0)) : targets;
  // Equal parts, each a whole number of images per thread.
  const int64_t parts = ceil_div(own.count, micro_batch_);
  const int64_t part_size = std::min(micro_batch_, round_up(ceil_div(own.count, parts), thread_count()));

  for (int64_t first = 0; first < own.count; first += part_size) {
    const int64_t count = std::min(part_size, own.count - first);
    ops::Pass pass = context_->pass();
    for (int64_t i = first; i < first + count; ++i)
      pass.noise_keys.push_back(stream_key(settings_->seed, Purpose::dropout, step, own.first + i));
    const bool completes_gradients = gradients.shared() && first + count == own.count;
    const Tensor outputs = model.outputs(batch.inputs.part({first, count}), pass,
                                         completes_gradients ? summing_early(gradients) : Model::Observer());
    const auto loss_for = [&](const Tensor& wanted) {
      return objective_->loss(outputs, wanted.narrow(0, first, count), *settings_);
    };
    const Tensor loss = mixed ? at::lerp(loss_for(partners), loss_for(targets), batch.share) : loss_for(targets);
    (loss / all_targets.size(0)).backward();

    const Tensor& main_targets = batch.share >= 0.5 ? targets : partners;
    const Tensor figure = objective_->figure(outputs.detach(), main_targets.narrow(0, first, count));
    totals = totals + at::stack({loss.detach(), figure, at::full_like(figure, count)});
  }
  return totals;
}

}  // namespace vit
