#include "flows/training.h"

#include "base/error.h"

namespace vit {
namespace {

Model& with_trained_layers(Model& model, const Plan& plan) {
  model.train_from_layer(plan.first_trained_layer);
  return model;
}

}  // namespace

Training::Training(const Run& run, Model& model, const Loader& loader, std::span<const Sample> held_out,
                   History history)
    : run_(&run),
      settings_(&run.plan.settings.train),
      model_(&with_trained_layers(model, run.plan)),
      loader_(&loader),
      held_out_(held_out),
      sampler_(run.data.train, *settings_),
      loop_(model, run.objective, *settings_, run.plan.micro_batch, run.context),
      steps_(run.plan.steps(sampler_.steps_per_epoch()), settings_->time_limit.value,
             run.plan.closing_cost / static_cast<double>(*settings_->batch_size)),
      early_stopping_(settings_->patience),
      observations_{.history = std::move(history),
                    .views = training_views(run.data, [&](auto examples) { return loader.preview(examples); })} {
  sampler_.hold_out(held_out);
  if (run.resumed_from) restore(*run.resumed_from);
}

void Training::run_to(double share) {
  while (!finished() && static_cast<double>(loop_.step()) < share * static_cast<double>(steps_.total())) take_step();
}

bool Training::finished() const {
  const bool cut_short = settings_->max_steps > 0 && loop_.step() >= settings_->max_steps;
  return loop_.step() >= steps_.total() || cut_short || early_stopping_.has_given_up();
}

Tensor Training::held_out_outputs() const { return loader_->outputs(loop_.kept_model(), held_out_); }

Outcome Training::finish() {
  run_to(1);
  if (!early_stopping_.best_weights().empty()) {
    model_->assign(early_stopping_.best_weights());
  } else if (&loop_.kept_model() != model_) {
    model_->assign(arrays_of(loop_.kept_model().state_dict()));
  }
  loop_.require_finite_weights();
  return {.observations = observations_, .steps = loop_.step(), .throughput = loop_.throughput()};
}

void Training::take_step() {
  const TrainingContext& context = run_->context;
  if (context.ranks.on_any(context.stopping())) stop();
  loop_.take_step(sampler_, *loader_, steps_.total());
  const int64_t step = loop_.step();
  if (steps_.follows_the_clock())
    steps_.set_total(context.ranks.broadcast(steps_.measure(step, context.clock.seconds())));
  if (step % settings_->log_steps == 0 || finished()) log_figures();
  if (step % sampler_.steps_per_epoch() == 0 || finished()) end_epoch();
  if (settings_->save_steps > 0 && step % settings_->save_steps == 0) save();
  const int64_t last = settings_->max_steps > 0 ? std::min(settings_->max_steps, steps_.total()) : steps_.total();
  context.report({"Training", step, finished() ? step : last, last_figures_});
}

double Training::epochs_done() const {
  return static_cast<double>(loop_.step()) / static_cast<double>(sampler_.steps_per_epoch());
}

void Training::log_figures() {
  const int64_t step = loop_.step();
  const Figures figures = loop_.take_figures();
  const double rate = settings_->lr * scheduled_rate(*settings_, step - 1, steps_.total());
  observations_.note(step, "", {{"epoch", epochs_done()}, {"lr", rate}});
  observations_.note(step, "train_", figures);
  last_figures_ = describe(figures);
  run_->context.log.info("Epoch {:.0f}, step {}/{}: {}", std::ceil(epochs_done()), step, steps_.total(), last_figures_);
  run_->writer.update_report(observations_, RunState::running);
}

void Training::end_epoch() {
  const Log& log = run_->context.log;
  const int64_t step = loop_.step();
  const int64_t epoch = ceil_div(step, sampler_.steps_per_epoch());
  if (early_stopping_.is_on() && !held_out_.empty()) {
    const Scores held = score(held_out_);
    const std::string name = run_->objective.figure_name();
    observations_.note(step, "", {{"epoch", epochs_done()}, {"holdout_" + name, held.figures.at(name)}});
    early_stopping_.end_epoch(held, loop_.kept_model());
    if (early_stopping_.has_given_up())
      log.info("No gain on held-out images for {} epochs: keeping epoch {}", settings_->patience,
               epoch - settings_->patience);
  }
  const bool evaluation_due = settings_->eval_epochs > 0 && epoch % settings_->eval_epochs == 0;
  // The run itself evaluates the weights that it ends with.
  if (!evaluation_due || run_->data.eval.empty() || finished()) return;
  const Figures& figures = observations_.scores.emplace(score(run_->data.eval)).figures;
  observations_.note(step, "", {{"epoch", epochs_done()}});
  observations_.note(step, "eval_", figures);
  log.info("Epoch {}: evaluation {}", epoch, describe(figures));
}

Scores Training::score(std::span<const Sample> samples) const {
  return run_->data.task->score(array_of(loader_->outputs(loop_.kept_model(), samples)), samples);
}

void Training::save() const {
  loop_.require_finite_weights();
  TensorFile state{flow_state_, loop_.state()};
  state.values["step"] = loop_.step();
  state.values["history"] = observations_.history;
  steps_.save(state.values, loop_.step(), run_->context.clock.seconds());
  early_stopping_.save(state);
  run_->writer.save_step(loop_.step(), *model_, std::move(state));
}

void Training::restore(const Checkpoint& saved) {
  const Json& values = saved.resume.values;
  model_->assign(saved.weights);
  loop_.restore(values.at("step"), saved.resume.tensors);
  steps_.restore(values);
  early_stopping_.restore(saved.resume);
  observations_.history = values.at("history");
  run_->context.log.info("Resuming at step {} of {}", loop_.step(), steps_.total());
}

void Training::stop() const {
  save();
  run_->writer.update_report(observations_, RunState::stopped);
  run_->context.ranks.wait_for_the_first();  // No process gives up before the checkpoint is written.
  fail<Stopped>("stopped at step {} of {}", loop_.step(), steps_.total());
}

std::vector<TrainingView> training_views(const TrainingData& data,
                                         const std::function<Preview(std::span<const Sample>)>& preview) {
  constexpr size_t kViews = 16;
  // They are in the order of their hashes, so these are a random few.
  const auto examples = std::span(data.train).first(std::min(kViews, data.train.size()));
  const auto [images, share] = preview(examples);
  std::vector<TrainingView> views;
  for (size_t i = 0; i < images.size(); ++i) {
    std::string label = data.task->label_of(examples[i]);
    if (share < 1)
      label += fmt::format(" and {:.0f}% {}", 100 * (1 - share), data.task->label_of(examples[images.size() - 1 - i]));
    views.push_back({images[i], label});
  }
  return views;
}

Outcome train_plainly(const Run& run, Model& model, ImageLoader& loader) {
  std::vector<Sample> held_out;
  const Settings& settings = run.plan.settings;
  if (settings.train.patience > 0 || needs_predictions(settings)) {
    std::vector<Sample> rest = run.data.train;
    held_out = hold_out(rest, settings);
    if (held_out.empty() && settings.train.patience > 0)
      run.context.log.warn("too few images to hold any out, so there is no early stopping");
  }
  if (run.plan.epochs == 0) run.context.log.warn("with 0 epochs, the model is saved untrained");
  loader.keep_on_gpu(run.data.train);
  Outcome outcome = Training(run, model, loader, held_out).finish();
  if (!held_out.empty()) outcome.held_out = {held_out, loader.outputs(model, held_out)};
  return outcome;
}

}  // namespace vit
