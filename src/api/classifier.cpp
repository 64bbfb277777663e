#include "vit/classifier.h"

#include "api/description.h"
#include "api/engine.h"
#include "api/guard.h"
#include "api/logging.h"
#include "base/random.h"
#include "dataset/list_reading.h"
#include "export/export.h"
#include "image/codecs.h"
#include "kernels/cpu.h"
#include "predict/evaluate.h"
#include "predict/explain.h"
#include "predict/kept_features.h"
#include "predict/two_steps.h"
#include "predict/zero_shot.h"
#include "store/locate.h"
#include "store/run_folder.h"

namespace vit {
namespace {

Image image_of(const Pixels& pixels) {
  codecs::check_size(pixels.data != nullptr ? pixels.width : 0, pixels.height);
  const int64_t length = 3 * pixels.width;
  const int64_t step = pixels.row_bytes != 0 ? pixels.row_bytes : length;
  if (step < length) fail("rows of {} pixels cannot be {} bytes apart", pixels.width, step);
  Image image = Image::make(pixels.width, pixels.height, 3);
  for (int64_t y = 0; y < image.height; ++y) std::copy_n(pixels.data + y * step, length, image.at(0, y));
  return image;
}

std::string picture_name(const Picture& picture) {
  return std::holds_alternative<std::string>(picture) ? std::get<std::string>(picture) : "the picture";
}

/// The hash keeps files of one name from different folders apart.
std::string heat_map_name(const fs::path& picture) {
  constexpr size_t kLongestStem = 200;
  return fmt::format("{}-{:010x}.jpg", picture.stem().string().substr(0, kLongestStem),
                     hash_bytes(absolute_path(picture).native()) >> 24);
}

Description describe_running_on(const Machine& machine) {
  return description_of({{"version", VIT_VERSION},
                         {"device", machine.device_name()},
                         {"precision", machine.precision_name()},
                         {"threads", machine.threads},
                         {"path", machine.gpu ? "cuda" : "tuned"},
                         {"instruction_set", kernels::vector_target()}});
}

template <class Work>
auto run_on(int threads, const Work& work) {
  const ThreadLimit limit(threads);
  return guarded(work);
}

struct OpenedModel {
  ModelFile file;
  Checkpoint checkpoint;
};

OpenedModel open_model(const LoadOptions& options, const Config& asked, const Context& context) {
  RuntimeOptions on_cpu = options.runtime;
  on_cpu.device = "cpu";
  const ThreadLimit limit(machine_for(on_cpu, {}).threads);  // This also refuses wrong options before a download.
  const bool guesses = !options.classes.empty();
  const std::vector<std::string> names = guesses ? distinct_names(options.classes) : options.classes;
  const ModelFile file(
      locate_model(guesses && options.model.empty() ? asked.settings.data.guesser : options.model, context));
  if (options.copy_file) file.take_snapshot();
  OpenedModel model{file, file.read(asked, context.log)};
  if (guesses) add_head_from_names(model.checkpoint, file, names, context);
  return model;
}

/// A model that is stored in int8 runs so, unless the caller says otherwise.
RuntimeOptions runtime_for(const Checkpoint& checkpoint, RuntimeOptions asked) {
  const bool may_choose = lowercase(asked.precision) == "auto" && !lowercase(asked.device).starts_with("cuda");
  if (may_choose && holds_levels(checkpoint.weights)) asked.precision = "int8";
  return asked;
}

Predictor predictor_of(OpenedModel model, const Config& asked, const Machine& machine) {
  const ThreadLimit limit(machine.threads);
  return {std::move(model.file), std::move(model.checkpoint), asked, machine,
          [](const auto&... arguments) { return engine().on_gpu(arguments...); }};
}

/// Null where it would save nothing.
std::unique_ptr<const Predictor> int8_predictor(const OpenedModel& model, const Config& asked, Machine machine) {
  if (machine.gpu || machine.precision == Precision::int8 || model.checkpoint.task() != TaskKind::multiclass)
    return nullptr;
  machine.precision = Precision::int8;
  const ThreadLimit limit(machine.threads);
  return std::make_unique<const Predictor>(model.file, model.checkpoint, asked, machine, nullptr);
}

}  // namespace

struct Classifier::State {
  State(const LoadOptions& options, Context caller, Config config, OpenedModel model)
      : context(std::move(caller)),
        machine(machine_for(runtime_for(model.checkpoint, options.runtime), context.log)),
        asked_precision(parse_precision(lowercase(options.runtime.precision))),
        use_cache(options.runtime.use_cache && !machine.gpu),
        asked(std::move(config)),
        quick(options.int8_first && !asked_precision ? int8_predictor(model, asked, machine) : nullptr),
        predictor(predictor_of(std::move(model), asked, machine)),
        sources(asked.settings.data.encoding, context.log) {
    predictor.set_thresholds(options.thresholds);
    const std::vector<std::string> names = configured_classes(asked.settings.data).names;
    if (!names.empty() && names != predictor.task().classes().names)
      context.log.warn("data.class_names is not used: the model keeps the names that it has");
  }

  Image decoded(const Picture& picture) const {
    if (const auto* pixels = std::get_if<Pixels>(&picture)) return image_of(*pixels);
    if (const auto* bytes = std::get_if<Encoded>(&picture))
      return predictor.preprocessor().decoded({static_cast<const char*>(bytes->data), bytes->size});
    return predictor.preprocessor().decoded(file_at(std::get<std::string>(picture)).read());
  }

  Source file_at(const std::string& path) const {
    const std::scoped_lock lock(mutex);
    return sources.find(path);
  }

  Extracted features(const std::vector<Picture>& pictures) const {
    const Pictures all = inputs(pictures);
    const auto is_file = [](const Picture& picture) { return std::holds_alternative<std::string>(picture); };
    if (!use_cache || !std::ranges::all_of(pictures, is_file)) return predictor.features(all);
    std::call_once(opened_cache, [&] { kept = KeptFeatures::open(predictor, context.log); });
    if (!kept) return predictor.features(all);
    return kept->of_files(all.count, [&](int64_t i) { return file_at(std::get<std::string>(pictures[i])); });
  }

  Pictures inputs(const std::vector<Picture>& pictures) const {
    const std::scoped_lock lock(mutex);
    sources.forget_stale();
    return {std::ssize(pictures), [&](int64_t i) { return predictor.preprocessor().from_rgb(decoded(pictures[i])); }};
  }

  Context context;
  Machine machine;
  std::optional<Precision> asked_precision;
  bool use_cache;
  Config asked;  // The caller's config alone.
  std::unique_ptr<const Predictor> quick;
  Predictor predictor;
  mutable std::mutex mutex;
  mutable Sources sources;
  mutable std::once_flag opened_cache;
  mutable std::unique_ptr<KeptFeatures> kept;
};

Classifier::Classifier(const LoadOptions& options) {
  guarded([&] {
    const Context context{log_to(options.on_log), options.on_progress};
    const Config asked = read_config(options.config);
    state_ = std::make_shared<const State>(options, context, asked, open_model(options, asked, context));
    threads_ = state_->machine.threads;
  });
}

Classifier::Classifier(const std::string& model) : Classifier(LoadOptions{model}) {}

int Classifier::threads() const { return threads_; }

Classifier Classifier::with_threads(int count) const {
  if (count < 1) fail<UsageError>("a classifier needs at least one thread");
  Classifier copy = *this;
  copy.threads_ = count;
  return copy;
}

TaskKind Classifier::task() const { return state_->predictor.task().kind(); }

bool Classifier::tells_unfamiliar() const { return state_->predictor.familiarity().has_value(); }

const std::vector<std::string>& Classifier::classes() const { return state_->predictor.task().classes().names; }

const std::vector<std::string>& Classifier::data_labels() const { return state_->predictor.task().classes().labels; }

int64_t Classifier::feature_count() const { return state_->predictor.settings().model.feature_dim(); }

int64_t Classifier::ample_batch_size() const {
  constexpr int64_t kImagesPerThread = 128;
  return kImagesPerThread * threads_;
}

Description Classifier::describe() const {
  const Predictor& predictor = state_->predictor;
  const Checkpoint& checkpoint = predictor.checkpoint();
  Settings settings = predictor.settings();
  settings.model.mlp_dim = settings.model.hidden_dim();
  settings.model.pretrained = checkpoint.config.settings.model.pretrained;
  Json sections = to_json(settings);
  sections["model"].erase("mlp_ratio");
  Json fields{{"file", predictor.path().string()},
              {"parameters", predictor.network().architecture().parameter_count()},
              {"task", name_of(task())},
              {"classes", classes()},
              {"tells_unfamiliar", tells_unfamiliar()}};
  const Calibration& calibration = predictor.calibration();
  fields["temperature"] = calibration.temperature;
  if (!calibration.thresholds.empty()) fields["thresholds"] = calibration.thresholds;
  if (calibration.margin >= 0) fields["margin"] = calibration.margin;
  if (const std::string& data = checkpoint.config.settings.data.path; !data.empty()) fields["trained_on"] = data;
  if (checkpoint.summary.is_object()) fields.update(checkpoint.summary);
  fields["model"] = sections["model"];
  fields["preprocess"] = sections["preprocess"];
  return description_of(fields);
}

Description Classifier::describe_with_machine() const {
  Description description = describe_running_on(state_->machine);
  description.append_range(describe());
  return description;
}

Prediction Classifier::predict(const Picture& picture, int top_k) const {
  Prediction prediction = std::move(predict_batch({picture}, top_k)[0]);
  if (!prediction.error.empty()) fail("{}: {}", picture_name(picture), prediction.error);
  return prediction;
}

std::vector<Prediction> Classifier::predict_batch(const std::vector<Picture>& pictures, int top_k) const {
  return run_on(threads_, [&] {
    const Predictor& predictor = state_->predictor;
    const Pictures inputs = state_->inputs(pictures);
    const auto [rows, errors] =
        state_->quick ? rows_in_two_steps(*state_->quick, predictor, inputs) : predictor.rows(inputs);
    std::vector<Prediction> predictions;
    for (int64_t i = 0; i < std::ssize(pictures); ++i) {
      predictions.push_back(errors[i].empty() ? predictor.answer(rows.row(i), top_k) : Prediction{.error = errors[i]});
    }
    return predictions;
  });
}

std::vector<Embedding> Classifier::embed_batch(const std::vector<Picture>& pictures) const {
  return run_on(threads_, [&] {
    const auto [features, errors] = state_->features(pictures);
    std::vector<Embedding> embeddings;
    for (int64_t i = 0; i < std::ssize(pictures); ++i) {
      const auto row = errors[i].empty() ? features.row(i) : std::span<const float>();
      embeddings.push_back({{row.begin(), row.end()}, errors[i]});
    }
    return embeddings;
  });
}

Explanation Classifier::explain(const Picture& picture, int64_t class_index) const {
  return run_on(threads_, [&] {
    if (class_index < 0 || class_index >= std::ssize(classes()))
      fail<UsageError>("the model has no class {}", class_index);
    const Image image = with_error_prefix(picture_name(picture), [&] { return state_->decoded(picture); });
    const Evidence evidence = find_evidence(state_->predictor, image, class_index);
    return Explanation{evidence.columns, evidence.heat, heat_map_jpeg(evidence)};
  });
}

std::vector<HeatMap> Classifier::write_heat_maps(const std::vector<std::string>& paths,
                                                 const std::vector<Prediction>& predictions,
                                                 const std::string& folder) const {
  return run_on(threads_, [&] {
    std::vector<HeatMap> heat_maps(paths.size());
    parallel_for(std::ssize(paths), [&](int64_t i) {
      if (!predictions.at(i).error.empty()) return;
      Explanation explanation = explain(paths[i], predictions[i].top.empty() ? 0 : predictions[i].top[0].index);
      heat_maps[i] = {fs::path(folder) / heat_map_name(paths[i]), explanation.grid, std::move(explanation.heat)};
      write_file(heat_maps[i].file, explanation.jpeg, /*durable=*/false);
    });
    return heat_maps;
  });
}

Evaluation Classifier::evaluate(const EvaluateOptions& options) const {
  return run_on(threads_, [&] {
    return vit::evaluate(state_->predictor, options, state_->asked.settings.data, state_->context);
  });
}

void Classifier::export_to(const std::string& path, ExportFormat format) const {
  run_on(threads_, [&] {
    const Predictor& predictor = state_->predictor;
    predictor.require_head();
    require_outside_data(expand_home(path));
    if (is_inside(predictor.path(), expand_home(path)))
      fail<UsageError>("{} holds the model itself; choose another place", path);
    export_model({&predictor.network().architecture(), predictor.full_weights(), predictor.settings().preprocess,
                  &predictor.task(), predictor.calibration(), predictor.familiarity(), predictor.checkpoint().int8,
                  state_->asked_precision},
                 format, expand_home(path), state_->context.log);
  });
}

std::vector<std::string> Classifier::find_images(const std::string& path) const {
  return guarded([&] {
    const std::scoped_lock lock(state_->mutex);
    state_->sources.forget_stale();
    const auto files = images_in(path, state_->asked.settings.data, state_->sources, state_->context.log);
    if (!files) return std::vector{path};
    std::vector<std::string> images;
    for (const Source& file : *files) images.push_back(file.path);
    return images;
  });
}

std::vector<Input> Classifier::find_inputs(const std::string& path) const {
  return guarded([&] {
    std::vector<Input> inputs;
    Sources sources(state_->asked.settings.data.encoding, state_->context.log);
    const Source list = has_list_extension(path) ? sources.find(absolute_path(path)) : Source();
    if (!list.exists() || list.is_image()) {
      for (const std::string& image : find_images(path)) inputs.push_back({image, image});
      return inputs;
    }
    const LocatedList located = read_paths(list, state_->asked.settings.data, sources);
    for (size_t i = 0; i < located.rows.size(); ++i) inputs.push_back({located.files[i].path, located.rows[i].path});
    return inputs;
  });
}

void Classifier::require_outside_data(const std::string& path, const std::vector<std::string>& inputs) const {
  guarded([&] {
    require_outside(path, inputs);
    require_outside(path, state_->predictor.training_data());
  });
}

Description describe_machine(const RuntimeOptions& options) {
  return guarded([&] { return describe_running_on(machine_for(options, log_to({}))); });
}

void make_heat_map_folder(const std::string& folder, const std::vector<std::string>& inputs) {
  guarded([&] {
    require_outside(folder, inputs);
    make_folder(folder);
  });
}

bool has_latest_run() { return is_finished_run(kLatestRun); }

}  // namespace vit
