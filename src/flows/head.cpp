#include "flows/head.h"

#include <ATen/ATen.h>

#include "flows/plan.h"
#include "flows/time_limit.h"

namespace vit {
namespace {

Model& with_head(Model& model, const LinearHead& head, double scale) {
  model.set_head(head.weight * scale, head.bias * scale);
  model.train_from_layer(model.architecture().depth());
  return model;
}

}  // namespace

Tensor Probed::features_of(std::span<const Sample> part) const {
  std::vector<int64_t> rows;
  for (const Sample& sample : part)
    rows.push_back(std::ranges::lower_bound(samples, sample.hash, {}, &Sample::hash) - samples.begin());
  return features.index_select(0, at::tensor(rows, at::kLong));
}

Calibration Probed::calibration(const Objective& objective) const {
  return out_of_fold.samples.empty()
             ? Calibration()
             : objective.calibrate(out_of_fold.outputs, objective.targets_of(out_of_fold.samples));
}

LinearHead Probed::fit(const Objective& objective, std::span<const Sample> part) const {
  return fit_linear_head(objective, {objective, features_of(part), part}, candidate->settings().train.balance_classes,
                         choice.penalty);
}

Probed probe(const Problem& problem, std::unique_ptr<Candidate> candidate, std::span<const Sample> samples) {
  const TrainingContext& context = problem.context;
  const TrainSettings& settings = candidate->settings().train;
  Tensor features = candidate->features_and_tokens(samples);
  const double started = context.clock.seconds();
  auto [choice, out_of_fold] =
      choose_linear_head(problem.objective, features, samples, settings, [&] { context.throw_if_stopping(); });
  warn_if_overrun("choosing the head", started, settings, context);
  return {std::move(candidate), samples, std::move(features), context.ranks.broadcast(choice), std::move(out_of_fold)};
}

HeadTraining::HeadTraining(const Problem& problem, const Probed& probed, const LinearHead& start,
                           std::span<const Sample> held_out)
    : context_(&problem.context),
      model_(&with_head(probed.candidate->model(), start, problem.objective.head_scale() / probed.choice.temperature)),
      held_out_(held_out),
      settings_(plan_head(probed.candidate->settings())),
      tokens_(probed.candidate->frozen(), patches_for_head(probed.candidate->settings()), settings_),
      sampler_(probed.candidate->to_tune_on(probed.samples), settings_),
      loop_(*model_, problem.objective, settings_,
            probed.candidate->settings().train.micro_batch.value_or(*settings_.batch_size), problem.context),
      steps_(*settings_.epochs * sampler_.steps_per_epoch()) {
  sampler_.hold_out(held_out);
}

void HeadTraining::run_to(double share) {
  while (static_cast<double>(loop_.step()) < share * static_cast<double>(steps_)) {
    if (context_->ranks.on_any(context_->stopping())) throw Stopped("stopped");
    loop_.take_step(sampler_, tokens_, steps_);
    context_->report({"Training the head", loop_.step(), steps_});
  }
  loop_.require_finite_weights();
}

Tensor HeadTraining::held_out_outputs() const { return tokens_.outputs(*model_, held_out_); }

Tensor outputs_after_training(const Problem& problem, const Probed& probed, std::span<const Sample> rest,
                              std::span<const Sample> held_out) {
  const LinearHead linear = probed.fit(problem.objective, rest);
  if (!trains_last_block(probed.candidate->settings())) return linear.outputs(probed.features_of(held_out));
  Model& model = probed.candidate->model();
  const StateDict before = model.copy_from_layer(model.architecture().depth());
  HeadTraining training(problem, probed, linear, held_out);
  training.run_to(1);
  Tensor outputs = training.held_out_outputs();
  model.restore(before);
  return outputs;
}

}  // namespace vit
