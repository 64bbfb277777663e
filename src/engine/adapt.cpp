#include "engine/adapt.h"

#include <ATen/ATen.h>

#include "base/log.h"
#include "base/random.h"
#include "base/ranks.h"
#include "base/text.h"
#include "data/geometry.h"
#include "data/split.h"
#include "engine/bursts.h"
#include "engine/head_fit.h"

namespace vit {
namespace {

/// A trained block costs its forward pass and twice that backward.
constexpr double kTrainingCost = 3;
/// More blocks are tuned only while each still gets this many epochs.
constexpr double kEpochsWanted = 3.5;
constexpr int64_t kMostEpochs = 20;
/// With fewer images in a class, the last block alone does as well as several, in a fraction of their time.
constexpr int64_t kImagesForMoreBlocks = 100;

/// An epoch's cost in frozen passes.
double epoch_cost(const Workshop& shop, int64_t blocks, int64_t images) {
  const Settings& settings = *shop.settings;
  // A last block that serves the class token alone costs about a tenth of another.
  const double saved = settings.model.pool == Pool::class_token ? 0.9 : 0;
  const double share = (static_cast<double>(blocks) - saved) / (static_cast<double>(settings.model.depth) - saved);
  if (!settings.adapt.reuse_activations || blocks == settings.model.depth) return kTrainingCost * share + 1 - share;
  const double seen = static_cast<double>(shop.feed->tokens_in_view()) / static_cast<double>(settings.model.tokens());
  const double kept =
      std::min(1.0, static_cast<double>(shop.feed->room_for_activations()) / static_cast<double>(images));
  return kTrainingCost * share * seen + (1 - share) * (1 - kept);
}

/// The budget in passes at the model's own size. Pixels beyond the usual come out of it.
double budget(const Settings& settings) {
  return settings.adapt.passes *
         std::min(1.0, std::pow(static_cast<double>(kUsualGrid) / static_cast<double>(settings.model.grid()), 2));
}

double seconds_per_image(const TrainingData& data, const Workshop& shop) {
  const auto some =
      std::span(data.train)
          .first(std::min(std::ssize(data.train), int64_t{8} * ranks::agreed(thread_count() * ranks::count())));
  shop.feed->logits(*shop.model, some.first(std::min<size_t>(some.size(), ranks::count())));  // Packs the weights.
  const Stopwatch watch;
  shop.feed->logits(*shop.model, some);
  return watch.seconds() / static_cast<double>(some.size());
}

/// The mean squared error of the calibrated probabilities. On a few hundred images it is steadier than accuracy.
double brier_score(const Tensor& logits, const Tensor& labels) {
  const Tensor probabilities = (logits / fit_temperature(logits, labels)).softmax(1);
  return ranks::agreed((probabilities - at::one_hot(labels, logits.size(1))).square().sum(1).mean().item<double>());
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

int64_t fine_tune_steps(const Workshop& shop, int64_t images) {
  const Settings& settings = *shop.settings;
  const int64_t per_epoch = ceil_div(images, settings.train.batch_size);
  if (settings.train.epochs != kAuto) return settings.train.epochs * per_epoch;
  if (settings.train.time_limit.value > 0) return kMostEpochs * per_epoch;
  const double epochs = std::max(0.0, budget(settings) - 1) / epoch_cost(shop, settings.adapt.blocks, images);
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
  std::vector<Sample> rest = data.train;
  const auto holdout =
      split_off(rest, settings.train.holdout_fraction, stream_key(settings.data.split_seed, Purpose::holdout));
  const int64_t steps = fine_tune_steps(shop, std::ssize(data.train));
  if (holdout.empty() || steps == 0) return std::nullopt;
  if (holdout.size() < kFewestHeldOut)
    log::warn("only {} held-out images will judge the fine-tune, so the choice is mostly chance", holdout.size());

  const Tensor labels = labels_of(holdout);
  const Head head = fit_head(probe.features.index_select(0, rows_in(data.train, rest)), labels_of(rest),
                             model.classes(), settings.train.balance_classes, probe.choice.penalty);
  const Tensor frozen_logits = head.logits(probe.features.index_select(0, rows_in(data.train, holdout)));
  const StateDict backbone = clone(model.state_dict());
  model.set_head(head.weight, head.bias);
  const int64_t frozen = settings.model.depth - settings.adapt.blocks;
  model.train_from_layer(frozen == 0 ? 0 : frozen + 1);
  log::info("Fine-tuning the last {} of {} blocks; {} images are held out until they have judged it",
            settings.adapt.blocks, settings.model.depth, holdout.size());

  bool gained_much = false;
  const auto judge = [&](const Tensor& logits) -> std::optional<double> {
    const double before = brier_score(frozen_logits, labels);
    const double after = brier_score(logits, labels);
    log::info("On the held-out images: frozen {:.1f}% (Brier score {:.4f}), fine-tuned {:.1f}% ({:.4f})",
              percent_correct(frozen_logits, labels), before, percent_correct(logits, labels), after);
    gained_much = after < 0.95 * before;
    if (after >= before) return std::nullopt;
    return holdout.size() < kFewestHeldOut ? 1 : fit_temperature(logits, labels);
  };
  const std::optional<double> temperature = Trainer(shop, {data.train, holdout, data.eval, steps, judge}).run();
  log::info("Keeping the {} model", temperature ? "fine-tuned" : "frozen");
  if (!temperature) model.load(backbone);
  if (gained_much &&
      shop.record->result.steps < kMostEpochs * ceil_div(std::ssize(data.train), settings.train.batch_size)) {
    log::info("More time would probably help: try --time-limit {}m",
              static_cast<int64_t>(std::ceil(shop.clock.seconds() * 4 / 60)));
  }
  return temperature;
}

}  // namespace

void plan_adaptation(Settings& settings, TrainingData& data, const Workshop& shop) {
  double passes = budget(settings);
  const double limit = settings.train.time_limit.value;
  if (limit > 0 && shop.resume.tensors.empty()) {
    const double affordable = ranks::agreed((limit - shop.clock.seconds()) / seconds_per_image(data, shop));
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
  const auto images = std::ssize(data.train);
  const auto fits = [&](int64_t count) { return kEpochsWanted * epoch_cost(shop, count, images) <= passes - 1 + 1e-9; };
  const bool plenty = limit > 0 || images >= kImagesForMoreBlocks * shop.model->classes();
  blocks = fits(1) || passes >= 1.5 || settings.train.epochs != kAuto ? 1 : 0;
  while (plenty && blocks > 0 && blocks < settings.model.depth && fits(blocks + 1)) ++blocks;
}

double adapt(TrainingData& data, Workshop& shop) {
  const Settings& settings = *shop.settings;
  const bool may_tune = settings.adapt.blocks > 0 && settings.train.epochs != 0;
  if (may_tune && settings.adapt.reuse_activations)
    shop.feed->reuse_blocks(settings.model.depth - settings.adapt.blocks);

  const Stopwatch watch;
  StageProgress progress(*shop.events, "Frozen pass", ranks::share_of(std::ssize(data.train)).count);
  const Tensor features = shop.feed->features(*shop.model, data.train, progress);
  const double pass_seconds = watch.seconds();
  shop.record->result.images_per_second = static_cast<double>(data.train.size()) / pass_seconds;
  mark_bursts(features, data.train);
  const int64_t classes = shop.model->classes();
  const auto poll = [&] { shop.events->throw_if_stopping(); };
  const Probe probe{features, ranks::agreed(cross_validate_head(features, data.train, classes, settings.train, poll))};
  log::info("Frozen pass in {}; head chosen in {} (penalty {}, temperature {:.2f})", format_duration(pass_seconds),
            format_duration(watch.seconds() - pass_seconds), probe.choice.penalty, probe.choice.temperature);

  const double accuracy = probe.choice.accuracy.value_or(0);
  const bool room_to_gain = accuracy < settings.adapt.good_enough;
  if (probe.choice.accuracy) {
    shop.record->history[0]["holdout_accuracy"] = accuracy;
    log::info("Cross-validated accuracy, with look-alike training images held out together: {:.1f}%", 100 * accuracy);
  }
  std::optional<double> temperature;
  if (settings.train.epochs != kAuto || !shop.resume.tensors.empty()) {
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
  if (temperature) return *temperature;
  const Head head =
      fit_head(features, labels_of(data.train), classes, settings.train.balance_classes, probe.choice.penalty);
  shop.model->set_head(head.weight, head.bias);
  return probe.choice.temperature;
}

}  // namespace vit
