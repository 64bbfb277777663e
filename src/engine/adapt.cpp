#include "engine/adapt.h"

#include <ATen/ATen.h>

#include "base/log.h"
#include "base/parallel.h"
#include "base/random.h"
#include "base/text.h"
#include "data/geometry.h"
#include "data/split.h"
#include "engine/head_fit.h"
#include "engine/scores.h"

namespace vit {
namespace {

/// A trained block costs its forward pass and twice that backward.
constexpr double kTrainingCost = 3;
/// More blocks are tuned only while each still gets this many epochs.
constexpr double kEpochsWanted = 3.5;
constexpr int64_t kMostEpochs = 20;
/// Fewer could not tell two models apart.
constexpr double kFewestHeldOut = 20;

/// An epoch's cost in frozen passes.
double epoch_cost(const Settings& settings, int64_t blocks) {
  // A last block that serves the class token alone costs about a tenth of another.
  const double saved = settings.model.pool == Pool::class_token ? 0.9 : 0;
  const double share = (static_cast<double>(blocks) - saved) / (static_cast<double>(settings.model.depth) - saved);
  return kTrainingCost * share + (settings.adapt.reuse_activations ? 0 : 1 - share);
}

/// The budget in passes at the model's own size. Pixels beyond the usual come out of it.
double budget(const Settings& settings) {
  return settings.adapt.passes *
         std::min(1.0, std::pow(static_cast<double>(kUsualGrid) / static_cast<double>(settings.model.grid()), 2));
}

double seconds_per_image(const TrainingData& data, const Workshop& shop) {
  const auto some =
      std::span(data.train).first(std::min<size_t>(data.train.size(), 8 * static_cast<size_t>(thread_count())));
  shop.feed->logits(*shop.model, some.first(1));  // Packs the weights.
  const Stopwatch watch;
  shop.feed->logits(*shop.model, some);
  return watch.seconds() / static_cast<double>(some.size());
}

/// The mean squared error of the calibrated probabilities. On a few hundred images it is steadier than accuracy.
double brier_score(const Tensor& logits, const Tensor& labels) {
  const Tensor probabilities = (logits / fit_temperature(logits, labels)).softmax(1);
  return (probabilities - at::one_hot(labels, logits.size(1))).square().sum(1).mean().item<double>();
}

double percent_correct(const Tensor& logits, const Tensor& labels) {
  return 100 * logits.argmax(1).eq(labels).to(at::kDouble).mean().item<double>();
}

/// Where each sample of `part` stands in `all`, of which it is a subsequence.
Tensor rows_in(const std::vector<Sample>& all, const std::vector<Sample>& part) {
  std::vector<int64_t> rows;
  for (size_t i = 0; i < all.size() && rows.size() < part.size(); ++i) {
    if (all[i].hash == part[rows.size()].hash) rows.push_back(static_cast<int64_t>(i));
  }
  return at::tensor(rows);
}

int64_t fine_tune_steps(const Settings& settings, int64_t images) {
  const int64_t per_epoch = ceil_div(images, settings.train.batch_size);
  if (settings.train.epochs != kAuto) return settings.train.epochs * per_epoch;
  if (settings.train.time_limit.value > 0) return kMostEpochs * per_epoch;
  const double epochs = std::max(0.0, budget(settings) - 1) / epoch_cost(settings, settings.adapt.blocks);
  return std::min(kMostEpochs * per_epoch, static_cast<int64_t>(epochs * static_cast<double>(per_epoch)));
}

bool enough_to_judge(const TrainingData& data, const Settings& settings) {
  return static_cast<double>(data.train.size()) * settings.train.holdout_fraction >= kFewestHeldOut;
}

struct Probe {
  Tensor features;
  HeadChoice choice;
};

/// Returns the temperature if the fine-tuned weights are the better ones; otherwise puts the backbone back.
std::optional<double> fine_tune(const TrainingData& data, const Probe& probe, Workshop& shop) {
  const Settings& settings = *shop.settings;
  Vit& model = *shop.model;
  std::vector<Sample> train = data.train;
  const auto holdout =
      split_off(train, settings.train.holdout_fraction, stream_key(settings.data.split_seed, Purpose::holdout));
  const int64_t steps = fine_tune_steps(settings, std::ssize(train));
  if (holdout.empty() || steps == 0) return std::nullopt;
  const bool can_judge = enough_to_judge(data, settings);
  if (!can_judge)
    log::warn("only {} held-out images will judge the fine-tune, so the choice is mostly chance", holdout.size());

  const Tensor labels = labels_of(holdout);
  const Head head = fit_head(probe.features.index_select(0, rows_in(data.train, train)), labels_of(train),
                             model.classes(), settings.train.balance_classes, probe.choice.penalty);
  const Tensor frozen_logits = head.logits(probe.features.index_select(0, rows_in(data.train, holdout)));
  const StateDict backbone = clone(model.state_dict());
  model.set_head(head.weight / probe.choice.temperature, head.bias / probe.choice.temperature);
  const int64_t frozen = settings.model.depth - settings.adapt.blocks;
  model.train_from_layer(frozen == 0 ? 0 : frozen + 1);
  log::info("Fine-tuning the last {} of {} blocks on {} images, with {} held out{}", settings.adapt.blocks,
            settings.model.depth, train.size(), holdout.size(),
            frozen > 0 && settings.adapt.reuse_activations && settings.augment.any()
                ? "; activations are reused, so there is no augmentation"
                : "");
  Trainer(shop, {train, holdout, data.eval, steps}).run();

  const Tensor logits = shop.feed->logits(model, holdout);
  const double before = brier_score(frozen_logits, labels);
  const double after = brier_score(logits, labels);
  log::info(
      "On the held-out images: frozen {:.1f}% (Brier score {:.4f}), fine-tuned {:.1f}% ({:.4f}); keeping the {} model",
      percent_correct(frozen_logits, labels), before, percent_correct(logits, labels), after,
      after < before ? "fine-tuned" : "frozen");
  if (after >= before) {
    model.load(backbone);
    return std::nullopt;
  }
  if (!can_judge) return 1;  // The head started out calibrated.
  if (after < 0.95 * before &&
      shop.record->result.steps < kMostEpochs * ceil_div(std::ssize(train), settings.train.batch_size)) {
    log::info("More time would probably help: try --time-limit {}m",
              static_cast<int64_t>(std::ceil(shop.clock.seconds() * 4 / 60)));
  }
  return fit_temperature(logits, labels);
}

}  // namespace

void plan_adaptation(Settings& settings, TrainingData& data, const Workshop& shop) {
  double passes = budget(settings);
  if (const double limit = settings.train.time_limit.value; limit > 0 && shop.resume.tensors.empty()) {
    const double affordable = (limit - shop.clock.seconds()) / seconds_per_image(data, shop);
    // A tenth of the time is left for fitting the head.
    passes = (0.9 * affordable - static_cast<double>(data.eval.size())) / static_cast<double>(data.train.size());
    if (passes < 1) {
      const size_t all = data.train.size();
      split_off(data.train, 1 - std::max(passes, 0.02), stream_key(settings.data.split_seed, Purpose::holdout));
      log::warn("the time limit leaves room for only {} of the {} training images; more time would help",
                data.train.size(), all);
    }
  }
  int64_t& blocks = settings.adapt.blocks;
  if (blocks == kAuto && settings.train.freeze_blocks > 0) blocks = settings.model.depth - settings.train.freeze_blocks;
  if (blocks != kAuto) return;
  blocks = passes < 1.5 && settings.train.epochs == kAuto ? 0 : 1;
  while (blocks > 0 && blocks < settings.model.depth &&
         kEpochsWanted * epoch_cost(settings, blocks + 1) <= passes - 1 + 1e-9)
    ++blocks;
}

double adapt(const TrainingData& data, Workshop& shop) {
  const Settings& settings = *shop.settings;
  const bool may_tune = settings.adapt.blocks > 0 && settings.train.epochs != 0;
  if (may_tune && settings.adapt.reuse_activations)
    shop.feed->reuse_blocks(settings.model.depth - settings.adapt.blocks);

  const Stopwatch watch;
  StageProgress progress(*shop.events, "Frozen pass", std::ssize(data.train));
  const Tensor features = shop.feed->features(*shop.model, data.train, progress);
  const double pass_seconds = watch.seconds();
  shop.record->result.images_per_second = static_cast<double>(data.train.size()) / pass_seconds;
  const int64_t classes = shop.model->classes();
  const auto poll = [&] { shop.events->throw_if_stopping(); };
  const Probe probe{features, cross_validate_head(features, data.train, classes, settings.train, poll)};
  const Head head =
      fit_head(features, labels_of(data.train), classes, settings.train.balance_classes, probe.choice.penalty);
  log::info("Frozen pass in {}; head fitted in {} (penalty {}, temperature {:.2f})", format_duration(pass_seconds),
            format_duration(watch.seconds() - pass_seconds), probe.choice.penalty, probe.choice.temperature);

  const double accuracy = probe.choice.accuracy.value_or(0);
  const bool room_to_gain = accuracy < settings.adapt.good_enough;
  if (probe.choice.accuracy) {
    shop.record->history[0]["holdout_accuracy"] = accuracy;
    log::info("Cross-validated accuracy within the training images: {:.1f}%", 100 * accuracy);
  }
  std::optional<double> temperature;
  if (settings.train.epochs != kAuto) {
    if (may_tune) temperature = fine_tune(data, probe, shop);
  } else if (!room_to_gain) {
    log::info("That leaves little to gain from a fine-tune; --epochs N tries one all the same");
  } else if (!enough_to_judge(data, settings)) {
    log::info("Too few images to judge a fine-tune by, so more images would help most; --epochs N tries one anyway");
  } else if (may_tune) {
    temperature = fine_tune(data, probe, shop);
  } else {
    log::info("More time would allow a fine-tune, which would probably help");
  }
  shop.feed->reuse_blocks(0);
  if (!temperature) shop.model->set_head(head.weight, head.bias);
  return temperature.value_or(probe.choice.temperature);
}

}  // namespace vit
