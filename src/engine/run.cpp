#include "engine/run.h"

#include <ATen/ATen.h>

#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/random.h"
#include "base/ranks.h"
#include "base/text.h"
#include "checkpoint/import.h"
#include "checkpoint/open.h"
#include "checkpoint/run_folder.h"
#include "data/geometry.h"
#include "data/split.h"
#include "engine/adapt.h"
#include "engine/head_fit.h"
#include "engine/run_config.h"
#include "engine/scores.h"

namespace vit {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrainResult, train_images, eval_images, skipped, steps)

namespace {

/// With `epochs: auto`, the time limit ends the run long before this.
constexpr int64_t kUnboundedEpochs = 10'000;

/// A large set has steps to spare, and is not learned by heart once its augmentation fades.
void fit_to_set_size(int64_t images, Settings& settings) {
  if (settings.train.batch_size == kAuto)
    settings.train.batch_size = std::bit_floor(static_cast<uint32_t>(std::clamp(std::sqrt(images), 32.0, 256.0)));
  if (settings.augment.fade_epochs == kAuto) settings.augment.fade_epochs = std::min<int64_t>(10, images / 5000);
}

bool is_in_data(const fs::path& written, const DataSettings& data) {
  return std::ranges::any_of(std::array{data.path, data.eval_path}, [&](const std::string& path) {
    return fs::is_directory(path) && is_inside(written, path);
  });
}

TrainResult result_of_finished_run(const fs::path& folder) {
  const Checkpoint final_model = load_checkpoint(folder / kFinalFile);
  auto result = nlohmann::json(final_model.summary).get<TrainResult>();
  result.checkpoint = folder / kFinalFile;
  result.classes = final_model.classes.names;
  if (final_model.summary.contains("accuracy")) result.accuracy = final_model.summary["accuracy"].get<double>();
  log::info("{} is already finished", folder.string());
  return result;
}

class Run {
 public:
  /// Only the process that writes has the `folder`; the others just read at its `path`.
  Run(Config config, fs::path path, const RunFolder* folder, const Runtime& runtime, const Events& events,
      const Stopwatch& clock)
      : config_(std::move(config)),
        settings_(config_.settings),
        path_(std::move(path)),
        folder_(folder),
        images_(settings_.data.cache_mb << 20),
        shop_{.settings = &settings_, .runtime = runtime, .events = &events, .record = &record_, .clock = clock} {}

  TrainResult go() {
    prepare();
    Feed feed(settings_, shop_.runtime, images_);
    shop_.feed = &feed;
    shop_.save = [this](int64_t step, const TensorFile& state) { save_periodic(step, state); };
    find_resume_state();
    if (const int64_t step = shop_.resume.values.value("step", 0); ranks::agreed(step) != step)
      fail("{}: to resume, every process must see the same run folder", path_.string());
    if (settings_.adapt.enabled) plan_adaptation(settings_, data_, shop_);
    start();
    finish(settings_.adapt.enabled ? adapt(data_, shop_) : train_all());
    return record_.result;
  }

 private:
  void prepare() {
    // Mistakes in the config or the data come out before a download, and those of the model before reading images.
    if (settings_.model.pretrained.empty()) config_.validate();
    data_ = find_training_data(settings_.data);
    std::optional<Checkpoint> pretrained;
    int64_t trained_grid = kUsualGrid;
    if (const std::string& name = settings_.model.pretrained; !name.empty()) {
      const auto while_downloading = [this](const Progress& progress) {
        shop_.events->throw_if_stopping();
        if (shop_.events->on_progress) shop_.events->on_progress(progress);
      };
      if (ranks::is_first() && ranks::count() > 1) locate_model(name, while_downloading);
      ranks::wait_for_the_first();  // The others then find it in the cache.
      pretrained = open_model(locate_model(name, while_downloading), config_);
      config_.adopt(pretrained->config, name);
      config_.validate();
      trained_grid = grid_of_positions(pretrained->weights, settings_.model);
    }
    choose_geometry(data_.train, trained_grid, settings_);
    model_ = std::make_unique<Vit>(settings_.model, settings_.preprocess, std::ssize(data_.classes.names));
    shop_.model = model_.get();
    if (pretrained) {
      naming(settings_.model.pretrained, [&] { model_->load(with_own_head(*pretrained), shop_.runtime.device); });
    } else {
      model_->load(initial_weights(*model_, settings_.train.seed), shop_.runtime.device);
    }
    read_training_data(data_, settings_, images_, *shop_.events);
    fit_to_set_size(std::ssize(data_.train), settings_);
  }

  /// The pretrained head stays only if it has the same classes and reads the same features.
  StateDict with_own_head(const Checkpoint& pretrained) const {
    StateDict weights = clone(pretrained.weights);
    fit_positions(weights, settings_.model);
    if (pretrained.classes.names == data_.classes.names &&
        pretrained.config.settings.model.pool == settings_.model.pool)
      return weights;
    std::erase_if(weights, [](const auto& entry) { return entry.first.starts_with("head"); });
    for (const auto& [name, tensor] : initial_weights(*model_, settings_.train.seed, settings_.model.depth + 1)) {
      if (name.starts_with("head"))
        weights[name] = at::zeros_like(tensor);  // A random head would disturb the features.
    }
    return weights;
  }

  void find_resume_state() {
    for (const fs::path& path : periodic_checkpoints(path_)) {
      Checkpoint saved;
      try {
        saved = load_checkpoint(path);
      } catch (const Error& error) {
        log::warn("{}; going back further", error.what());
        continue;
      }
      config_.continue_run(saved.config.settings, path);  // In case config.yaml was edited.
      refuse_other_data(saved);
      shop_.resume = std::move(saved.resume);
      add_under(shop_.resume.tensors, "weights/", saved.weights);
      return;
    }
  }

  void refuse_other_data(const Checkpoint& saved) const {
    if (saved.resume.values.value("data", int64_t{0}) == data_.fingerprint()) return;
    const auto now = data_.train_hashes();
    std::vector<uint64_t> common;
    std::ranges::set_intersection(now, saved.training_images, std::back_inserter(common));
    const size_t added = now.size() - common.size();
    const size_t gone = saved.training_images.size() - common.size();
    fail<UsageError>("cannot resume {} with other data: {}", path_.string(),
                     added + gone == 0 ? "the images are the same, but their classes changed"
                                       : fmt::format("{} training images are new and {} are gone", added, gone));
  }

  void start() {
    if (const std::array own{data_.fingerprint(), std::ssize(data_.eval)}; ranks::agreed(own) != own)
      fail("{}: this process finds other images there than the first one", settings_.data.path);
    if (folder_ != nullptr) {
      write_file(path_ / kConfigFile, to_yaml(settings_));
      write_list(path_ / kTrainList, data_.train, data_.classes.names);
      write_list(path_ / kEvalList, data_.eval, data_.classes.names);
      folder_->mark_started();
    }
    record_ = {.folder = path_,
               .settings = settings_,
               .runtime = shop_.runtime.summary(),
               .result = {path_ / kFinalFile, data_.classes.names, std::ssize(data_.train), std::ssize(data_.eval),
                          data_.skipped}};
    log::info("{} classes ({}); {} images to train on, {} to evaluate on, {} skipped", data_.classes.names.size(),
              first_few(data_.classes.names), data_.train.size(), data_.eval.size(), data_.skipped);
    log::info("{:.2f} M parameters at {} px; {}; writing to {}", static_cast<double>(model_->parameter_count()) / 1e6,
              settings_.model.image_size, record_.runtime, record_.folder);
  }

  /// Returns the temperature, which only held-out images can give.
  double train_all() {
    const TrainSettings& train = settings_.train;
    std::vector<Sample> holdout;
    if (train.patience > 0) {
      std::vector<Sample> rest = data_.train;
      holdout = split_off(rest, train.holdout_fraction, stream_key(settings_.data.split_seed, Purpose::holdout));
      if (holdout.empty()) log::warn("too few images to hold any out, so there is no early stopping");
    }
    const int64_t epochs = train.epochs == kAuto ? kUnboundedEpochs : train.epochs;
    model_->train_from_layer(train.freeze_blocks == 0 ? 0 : train.freeze_blocks + 1);
    if (epochs == 0) log::warn("with 0 epochs, the model is saved untrained");
    const int64_t steps = epochs * ceil_div(std::ssize(data_.train), train.batch_size);
    const auto calibrate = [&](const Tensor& logits) {
      return holdout.size() < kFewestHeldOut ? 1 : fit_temperature(logits, labels_of(holdout));
    };
    return Trainer(shop_, {data_.train, holdout, data_.eval, steps, calibrate}).run().value_or(1);
  }

  Checkpoint snapshot() const {
    return {.config = config_,
            .classes = data_.classes,
            .weights = model_->state_dict(),
            .training_images = data_.train_hashes()};
  }

  void save_periodic(int64_t step, const TensorFile& state) const {
    if (folder_ == nullptr) return;
    Checkpoint checkpoint = snapshot();
    checkpoint.resume = state;
    checkpoint.resume.values["data"] = data_.fingerprint();
    save_checkpoint(folder_->checkpoint_path(step), checkpoint);
    folder_->keep_checkpoints(settings_.train.keep_checkpoints, step);
  }

  void finish(double temperature) {
    Checkpoint checkpoint = snapshot();
    checkpoint.temperature = temperature;
    checkpoint.summary = nlohmann::json(record_.result);
    if (!data_.eval.empty()) {
      Scorer scorer(data_.classes.names);
      scorer.add(shop_.feed->logits(*model_, data_.eval) / temperature, data_.eval);
      const Evaluation& evaluation = record_.scores.emplace(scorer.result()).evaluation;
      record_.result.accuracy = evaluation.accuracy;
      record_.history[record_.result.steps]["eval_loss"] = evaluation.loss;
      record_.history[record_.result.steps]["eval_accuracy"] = evaluation.accuracy;
      checkpoint.summary["accuracy"] = evaluation.accuracy;
    }
    if (record_.views.empty()) record_.views = shop_.feed->views(data_.train, data_.classes.names, false);
    record_.finished = true;
    if (shop_.events->on_record) shop_.events->on_record(record_);
    if (folder_ != nullptr) save_checkpoint(path_ / kFinalFile, checkpoint);
    log::info("Finished in {}", format_duration(shop_.clock.seconds()));
  }

  Config config_;
  Settings& settings_;
  fs::path path_;
  const RunFolder* folder_;
  ImageCache images_;
  TrainingData data_;
  std::unique_ptr<Vit> model_;
  RunRecord record_;
  Workshop shop_;
};

}  // namespace

TrainResult run_training(const TrainOptions& options, const Events& events) {
  const Stopwatch clock;
  if (!options.alone) ranks::join();
  if (!ranks::is_first()) log::silence();
  const Runtime runtime = shared_with_all_ranks(start_runtime(options.runtime));
  if (runtime.precision == ops::Precision::int8)
    fail<UsageError>("--precision int8 is for eval, predict and embed, not for training");
  std::string out = options.out;
  if (options.resume && out.empty() && ranks::is_first()) {
    const auto newest = newest_unfinished_run();
    if (!newest) fail("there is no unfinished run in {}/ to resume", kRunsFolder);
    out = *newest;
  }
  Config config = run_config(options.config, ranks::agreed(options.resume && is_started_run(out) ? out : ""));
  if (const std::string written = out.empty() ? kRunsFolder : out; is_in_data(written, config.settings.data)) {
    fail<UsageError>("the folder {}/ would be inside the data; give --out a folder outside it", written);
  }
  const auto folder = ranks::is_first() ? std::make_unique<const RunFolder>(
                                              out, options.resume, !is_in_data(kRunsFolder, config.settings.data))
                                        : nullptr;
  const fs::path path = ranks::agreed(folder ? folder->path().string() : "");
  if (ranks::agreed(is_finished_run(path))) {
    if (folder && !fs::exists(kLatestRun)) folder->mark_latest();  // The process may have died just before it did this.
    return result_of_finished_run(path);
  }
  const Events own_events = folder ? events : Events{.should_stop = events.should_stop};
  try {
    TrainResult result = Run(std::move(config), path, folder.get(), runtime, own_events, clock).go();
    if (folder) folder->mark_latest();
    return result;
  } catch (const Stopped& stop) {
    if (!is_started_run(path)) throw Stopped("stopped before training began");
    fail<Stopped>("{}; continue with: vit train --resume {}", stop.what(), path.string());
  }
}

}  // namespace vit
