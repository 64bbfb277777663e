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

void Backpropagation::run(const Model& model, const StepExamples& examples, Gradients& gradients,
                          const Tensor& totals) {
  const c10::Device device = model.device();
  const auto own_part = [&](const Tensor& all) {
    return to_device(all.narrow(0, examples.own.first, examples.own.count), device);
  };
  std::vector<Tensor> given{examples.batch.inputs.values, own_part(examples.targets)};
  if (examples.batch.share < 1) {
    given.push_back(own_part(examples.targets.flip(0)));
    given.push_back(to_device(at::scalar_tensor(examples.batch.share), device));
  }
  // A GPU draws its own dropout masks.
  if (device.is_cuda())
    at::manual_seed(stream_key(settings_->seed, Purpose::dropout, examples.step, examples.own.first));

  const auto work = [&](std::span<const Tensor> tensors) {
    totals.add_(run_in_parts(model, examples, tensors, gradients));
  };
  if (gradients.shared()) {
    work(given);  // The sums begin in mid-pass, so it can be neither replayed nor repeated.
    return;
  }
  while (true) {
    try {
      replay_.run(device, given, work);
      return;
    } catch (const c10::OutOfMemoryError&) {
      const int64_t tried = std::min(micro_batch_, examples.own.count);
      if (tried == 1) throw;
      micro_batch_ = ceil_div(tried, 2);
      replay_ = {};
      gradients.clear();
      context_->log.info("Out of GPU memory, so each batch now runs in parts of {}", micro_batch_);
    }
  }
}

Tensor Backpropagation::run_in_parts(const Model& model, const StepExamples& examples, std::span<const Tensor> tensors,
                                     Gradients& gradients) const {
  const auto& [step, own, batch, all_targets] = examples;
  const Inputs inputs{tensors[0], batch.inputs.layout, batch.inputs.first_block};
  const bool mixed = batch.share < 1;
  // A recorded step must renew the weights' lowered copies, even if an evaluation has just done so.
  if (!model.device().is_cpu()) {
    for (const ParameterId id : model.trained_parameters()) ops::mark_changed(model.tensor(id));
  }
  // Equal parts, each a whole number of images per thread.
  const int64_t parts = ceil_div(own.count, micro_batch_);
  const int64_t part_size = std::min(micro_batch_, round_up(ceil_div(own.count, parts), thread_count()));

  Tensor totals = at::zeros({3}, at::device(model.device()));
  for (int64_t first = 0; first < own.count; first += part_size) {
    const int64_t count = std::min(part_size, own.count - first);
    ops::Pass pass = context_->pass();
    for (int64_t i = first; i < first + count; ++i)
      pass.noise_keys.push_back(stream_key(settings_->seed, Purpose::dropout, step, own.first + i));
    const bool completes_gradients = gradients.shared() && first + count == own.count;
    const Tensor outputs = model.outputs(inputs.part({first, count}), pass,
                                         completes_gradients ? summing_early(gradients) : Model::Observer());
    const auto part_of = [&](const Tensor& wanted) { return wanted.narrow(0, first, count); };
    Tensor targets = part_of(tensors[1]);
    Tensor loss = objective_->loss(outputs, targets, *settings_);
    if (mixed) {
      const auto [partners, share] = std::pair{part_of(tensors[2]), tensors[3]};
      loss = at::lerp(objective_->loss(outputs, partners, *settings_), loss, share);
      targets = at::where(share >= 0.5, targets, partners);
    }
    gradients.scaled(loss / all_targets.size(0)).backward();

    const Tensor figure = objective_->figure(outputs.detach(), targets);
    totals += at::stack({loss.detach(), figure, at::full_like(figure, count)});
  }
  return totals;
}

}  // namespace vit
