#include "engine/trainer.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <unordered_set>

#include "base/error.h"
#include "base/log.h"
#include "base/random.h"
#include "base/ranks.h"
#include "base/text.h"
#include "engine/scores.h"

namespace vit {
namespace {

/// Per thread. More tokens would push a layer's activations out of the last cache, and fewer would not repay reading
/// the weights and writing their gradients.
constexpr int64_t kMicroBatchBytes = int64_t{128} << 20;
constexpr int64_t kMicroBatchTokens = 4096;

/// Of the steps: late enough to show what training gains, and early enough to learn the held-out images too.
constexpr double kJudgeAt = 0.6;

int64_t choose_micro_batch(const Vit& model, const TrainSettings& settings, const Runtime& runtime) {
  if (settings.micro_batch != kAuto) return settings.micro_batch;
  if (!runtime.device.is_cpu()) return settings.batch_size;
  const ModelSettings& s = model.settings();
  const int64_t element = runtime.precision == ops::Precision::bf16 ? 2 : 4;
  const int64_t per_token = 8 * s.embed_dim + element * (4 * s.embed_dim + s.hidden_dim() + s.num_heads * s.tokens());
  const auto blocks = std::ranges::count_if(model.parameters(), [](const Parameter& parameter) {
    return parameter.tensor->requires_grad() && parameter.name.ends_with("qkv.weight");
  });
  const int64_t whole_blocks = blocks - (s.pool == Pool::class_token ? 1 : 0);
  const int64_t tokens = std::min(kMicroBatchTokens, kMicroBatchBytes / std::max<int64_t>(1, whole_blocks * per_token));
  return thread_count() * std::max<int64_t>(1, tokens / s.tokens());
}

/// Other processors may have rounded differently.
void start_from_the_same_weights(const Vit& model) {
  if (ranks::count() == 1) return;
  for (const auto& [name, weight] : model.state_dict()) {
    const Tensor copy = weight.cpu().clone();
    ranks::broadcast(copy.data_ptr(), static_cast<int64_t>(copy.nbytes()));
    weight.copy_(copy);
  }
}

void update_average(const Vit& average, const Vit& model, double decay) {
  const at::NoGradGuard no_grad;
  std::vector<Tensor> means;
  std::vector<Tensor> weights;
  for (size_t i = 0; i < model.parameters().size(); ++i) {
    if (!model.parameters()[i].tensor->requires_grad()) continue;
    means.push_back(*average.parameters()[i].tensor);
    weights.push_back(*model.parameters()[i].tensor);
    ops::mark_changed(means.back());
  }
  at::_foreach_lerp_(means, weights, 1 - decay);
}

}  // namespace

Trainer::Trainer(Workshop& workshop, const TrainingPlan& plan)
    : shop_(&workshop),
      settings_(&workshop.settings->train),
      plan_(plan),
      steps_per_epoch_(ceil_div(std::ssize(plan.train), settings_->batch_size)),
      micro_batch_(choose_micro_batch(*workshop.model, *settings_, workshop.runtime)),
      optimizer_(*workshop.model, *settings_, workshop.runtime.pass()),
      total_steps_(plan.steps),
      totals_(at::zeros({3}, at::device(workshop.runtime.device))) {
  std::unordered_set<uint64_t> held;
  for (const Sample& sample : plan.holdout) held.insert(sample.hash);
  for (const Sample& sample : plan.train) withheld_.push_back(held.contains(sample.hash));
  start_from_the_same_weights(*workshop.model);
  if (!workshop.runtime.device.is_cpu()) workshop.feed->move_to_device(plan.train);
  if (settings_->ema_decay > 0) {
    average_ =
        std::make_unique<Vit>(workshop.settings->model, workshop.settings->preprocess, workshop.model->classes());
    average_->load(clone(workshop.model->state_dict()), workshop.runtime.device);
  }
  if (!workshop.resume.tensors.empty()) restore(std::exchange(workshop.resume, {}));
}

std::optional<double> Trainer::run() {
  shop_->record->views = shop_->feed->views(plan_.train, shop_->record->result.classes, true);
  const int64_t first_step = step_;
  double busy = 0;
  int64_t images = 0;
  Stopwatch since_first_step;  // The first step also generates the kernels, so it does not count.
  while (!finished()) {
    if (ranks::on_any(shop_->events->stopping())) stop();
    const Stopwatch watch;
    images +=
        std::min(settings_->batch_size, std::ssize(plan_.train) - step_ % steps_per_epoch_ * settings_->batch_size);
    take_step();
    busy += watch.seconds();
    if (step_ == first_step + 1) since_first_step = {};
    fit_plan_to_time(
        step_ == first_step + 1 ? 0 : since_first_step.seconds() / static_cast<double>(step_ - first_step - 1));
    const bool due = static_cast<double>(step_) >= kJudgeAt * static_cast<double>(total_steps_);
    if (due && settings_->patience == 0 && !finished() && !std::exchange(asked_early_, true)) ask_judge();
    if (step_ % settings_->log_steps == 0 || finished()) log_step();
    if (step_ % steps_per_epoch_ == 0 || finished()) end_epoch();
    if (settings_->save_steps > 0 && step_ % settings_->save_steps == 0) save();
    report_progress();
  }
  shop_->record->result.steps = step_;
  if (images > 0) {
    shop_->record->result.images_per_second = static_cast<double>(images) / busy;
    shop_->record->result.data_share = seconds_on_data_ / busy;
  }
  if (!best_.empty()) {
    shop_->model->load(best_);
  } else if (average_) {
    shop_->model->load(average_->state_dict());
  }
  average_.reset();
  for (const auto& [name, weight] : shop_->model->state_dict()) require_finite(weight.sum());
  return ask_judge() ? std::optional(temperature_) : std::nullopt;
}

void Trainer::stop() const {
  save();
  shop_->record->stopped = true;
  if (shop_->events->on_record) shop_->events->on_record(*shop_->record);
  ranks::wait_for_the_first();  // No process gives up before the checkpoint is written.
  fail<Stopped>("stopped at step {} of {}", step_, total_steps_);
}

/// Whether the weights pass. Only a yes is final, since weights are noisy while the rate is high.
bool Trainer::ask_judge() {
  if (plan_.holdout.empty() || judged_) return true;
  const auto temperature = plan_.judge(shop_->feed->logits(kept_model(), plan_.holdout));
  if (!temperature) return false;
  temperature_ = *temperature;
  judged_ = true;
  order_.clear();
  return true;
}

bool Trainer::finished() const {
  return step_ >= total_steps_ || (settings_->max_steps > 0 && step_ >= settings_->max_steps) ||
         (settings_->patience > 0 && epochs_without_gain_ >= settings_->patience);
}

std::vector<Sample> Trainer::examples_of_step() {
  const int64_t first = step_ % steps_per_epoch_ * settings_->batch_size;
  if (first == 0 || order_.empty()) {
    order_ = epoch_order(plan_.train, *settings_, step_ / steps_per_epoch_);
    // Without the withheld images, the epoch is filled up from its own start.
    if (!judged_) std::erase_if(order_, [&](int64_t i) { return withheld_[i]; });
  }
  std::vector<Sample> examples;
  for (int64_t i = first; i < std::min(first + settings_->batch_size, std::ssize(plan_.train)); ++i)
    examples.push_back(plan_.train[order_[i % std::ssize(order_)]]);
  return examples;
}

void Trainer::take_step() {
  const std::vector<Sample> examples = examples_of_step();
  const Range own = ranks::share_of(std::ssize(examples));
  const Stopwatch watch;
  const double epochs_left = static_cast<double>(total_steps_ - step_) / static_cast<double>(steps_per_epoch_);
  const Batch batch = own.count > 0 ? shop_->feed->batch(*shop_->model, examples, own, step_, epochs_left) : Batch();
  seconds_on_data_ += watch.seconds();
  // A GPU draws its own dropout masks.
  if (shop_->runtime.device.is_cuda()) at::manual_seed(stream_key(settings_->seed, Purpose::dropout, step_, own.first));
  if (own.count > 0) accumulate_within_memory(batch, own, std::ssize(examples));
  if (shop_->runtime.device.is_cpu()) require_finite(totals_[0]);  // A GPU is not made to wait for this.
  optimizer_.step(step_, settings_->lr * scheduled_rate(*settings_, step_, total_steps_));
  ++step_;
  if (average_) {
    // A short memory at first, so that the random start is soon forgotten.
    const auto now = static_cast<double>(step_);
    update_average(*average_, *shop_->model, std::min(settings_->ema_decay, now / (now + 9)));
  }
}

void Trainer::accumulate_within_memory(const Batch& batch, Range own, int64_t size) {
  while (true) {
    try {
      accumulate(batch, own, size);
      return;
    } catch (const c10::OutOfMemoryError&) {
      const int64_t tried = std::min(micro_batch_, own.count);
      if (tried == 1 || ranks::count() > 1) throw;  // Other processes may have summed some gradients already.
      micro_batch_ = ceil_div(tried, 2);
      optimizer_.gradients().clear();
      log::info("Out of GPU memory, so each batch now runs in parts of {}", micro_batch_);
    }
  }
}

/// `own` is this process's part of the step's `size` examples.
void Trainer::accumulate(const Batch& batch, Range own, int64_t size) {
  // Equal parts, each a whole number of images per thread.
  const int64_t part_size =
      std::min(micro_batch_, round_up(ceil_div(own.count, ceil_div(own.count, micro_batch_)), thread_count()));
  Tensor totals = totals_;
  for (int64_t first = 0; first < own.count; first += part_size) {
    const int64_t count = std::min(part_size, own.count - first);
    ops::Pass pass = shop_->runtime.pass();
    for (int64_t i = first; i < first + count; ++i)
      pass.noise_keys.push_back(stream_key(settings_->seed, Purpose::dropout, step_, own.first + i));
    if (optimizer_.gradients().shared() && first + count == own.count)
      pass.on_gradients = [this](int64_t layer) { optimizer_.gradients().done_from(layer); };
    const Tensor logits = shop_->feed->forward(*shop_->model, batch.inputs.narrow(0, first, count), pass);
    const auto loss_for = [&](const Tensor& labels) {
      return at::cross_entropy_loss(logits, labels.narrow(0, first, count), {}, at::Reduction::Sum, -1,
                                    settings_->label_smoothing);
    };
    const Tensor loss = batch.share < 1 ? at::lerp(loss_for(batch.partner_labels), loss_for(batch.labels), batch.share)
                                        : loss_for(batch.labels);
    (loss / size).backward();

    const Tensor& main_labels = batch.share >= 0.5 ? batch.labels : batch.partner_labels;
    const Tensor correct = logits.argmax(1).eq(main_labels.narrow(0, first, count)).sum(at::kFloat);
    totals = totals + at::stack({loss.detach(), correct, at::full_like(correct, count)});
  }
  totals_ = totals;
}

void Trainer::fit_plan_to_time(double seconds_per_step) {
  const double limit = settings_->time_limit.value;
  if (limit == 0 || plan_is_fixed_) return;
  // Left for the last evaluations, at a third of a training image's cost, and for writing the model.
  const double last_steps = static_cast<double>(plan_.eval.size()) / static_cast<double>(settings_->batch_size);
  const double left =
      0.98 * limit - elapsed() - last_steps * seconds_per_step * (shop_->settings->adapt.enabled ? 1 : 0.4);
  const double affordable = left / std::max(seconds_per_step, 1e-6);
  total_steps_ = ranks::agreed(
      step_ + static_cast<int64_t>(std::clamp(affordable, 0.0, static_cast<double>(plan_.steps - step_))));
}

Tensor Trainer::totals_of_all() const {
  Tensor totals = totals_.cpu().clone();
  ranks::sum({totals.data_ptr<float>(), 3});
  return totals;
}

void Trainer::log_step() {
  const Tensor totals = totals_of_all().to(at::kDouble);
  require_finite(totals[0]);
  auto& figures = shop_->record->history[step_];
  figures["epoch"] = static_cast<double>(step_) / static_cast<double>(steps_per_epoch_);
  figures["lr"] = settings_->lr * scheduled_rate(*settings_, step_ - 1, total_steps_);
  figures["train_loss"] = (totals[0] / totals[2]).item<double>();
  figures["train_accuracy"] = (totals[1] / totals[2]).item<double>();
  totals_.zero_();
  last_figures_ = fmt::format("loss {:.4f}, accuracy {:.1f}%", figures["train_loss"], 100 * figures["train_accuracy"]);
  log::info("Epoch {}, step {}/{}: {}", ceil_div(step_, steps_per_epoch_), step_, total_steps_, last_figures_);
  if (shop_->events->on_record) shop_->events->on_record(*shop_->record);
}

Scores Trainer::score(std::span<const Sample> samples) const {
  Scorer scorer(shop_->record->result.classes);
  scorer.add(shop_->feed->logits(kept_model(), samples), samples);
  return scorer.result();
}

void Trainer::end_epoch() {
  const int64_t epoch = ceil_div(step_, steps_per_epoch_);
  const auto note = [&](const char* name, double value) {
    shop_->record->history[step_][name] = value;
    shop_->record->history[step_]["epoch"] = static_cast<double>(step_) / static_cast<double>(steps_per_epoch_);
  };
  if (settings_->patience > 0 && !plan_.holdout.empty()) {
    const Evaluation held = score(plan_.holdout).evaluation;
    note("holdout_accuracy", held.accuracy);
    ++epochs_without_gain_;
    if (const std::pair now{held.accuracy, -held.loss}; now > best_score_) {
      best_score_ = now;
      best_ = clone(kept_model().state_dict());
      epochs_without_gain_ = 0;
    }
    if (epochs_without_gain_ >= settings_->patience) {
      log::info("No gain on held-out images for {} epochs: keeping epoch {}", settings_->patience,
                epoch - settings_->patience);
    }
  }
  // The run itself evaluates the weights that it ends with.
  if (plan_.eval.empty() || settings_->eval_epochs == 0 || epoch % settings_->eval_epochs != 0 || finished()) return;
  const Evaluation& result = shop_->record->scores.emplace(score(plan_.eval)).evaluation;
  note("eval_loss", result.loss);
  note("eval_accuracy", result.accuracy);
  log::info("Epoch {}: evaluation loss {:.4f}, accuracy {:.1f}%", epoch, result.loss, 100 * result.accuracy);
}

void Trainer::require_finite(const Tensor& value) const {
  if (!std::isfinite(value.item<double>())) {
    fail(
        "the loss or the weights became NaN by step {}; checkpoints saved before that are intact. Try a lower --lr, or "
        "train.clip_norm",
        step_ + 1);
  }
}

void Trainer::save() const {
  for (const auto& [name, weight] : shop_->model->state_dict()) require_finite(weight.sum());
  TensorFile state{{{"step", step_},
                    {"total_steps", total_steps_},
                    // Nothing is measured yet at the first steps, so there is no plan to keep.
                    {"plan_is_fixed", plan_is_fixed_ || step_ > 1},
                    {"seconds", settings_->time_limit.value > 0 ? elapsed() : 0},
                    {"best_score", best_score_},
                    {"epochs_without_gain", epochs_without_gain_},
                    {"judged", judged_},
                    {"asked_early", asked_early_},
                    {"temperature", temperature_},
                    {"history", shop_->record->history}},
                   {{"totals", totals_of_all()}}};
  add_under(state.tensors, "optimizer/", optimizer_.state());
  add_under(state.tensors, "best/", best_);
  if (average_) add_under(state.tensors, "average/", average_->state_dict());
  shop_->save(step_, state);
}

void Trainer::restore(const TensorFile& state) {
  step_ = state.values.at("step");
  plan_is_fixed_ = state.values.at("plan_is_fixed");
  if (plan_is_fixed_) total_steps_ = state.values.at("total_steps");
  seconds_before_ = state.values.at("seconds");
  best_score_ = state.values.at("best_score");
  epochs_without_gain_ = state.values.at("epochs_without_gain");
  shop_->record->history = state.values.at("history");
  judged_ = state.values.at("judged");
  asked_early_ = state.values.value("asked_early", false);
  temperature_ = state.values.at("temperature");
  if (ranks::is_first()) totals_.copy_(state.tensors.at("totals"));
  shop_->model->load(under(state.tensors, "weights/"));
  for (const auto& [name, moment] : optimizer_.state()) moment.copy_(state.tensors.at("optimizer/" + name));
  best_ = clone(under(state.tensors, "best/"));
  if (average_) average_->load(under(state.tensors, "average/"));
  log::info("Resuming at step {} of {}", step_, total_steps_);
}

void Trainer::report_progress() const {
  if (!shop_->events->on_progress) return;
  const int64_t last = settings_->max_steps > 0 ? std::min(settings_->max_steps, total_steps_) : total_steps_;
  shop_->events->on_progress({"Training", step_, finished() ? step_ : last, last_figures_});
}

}  // namespace vit
