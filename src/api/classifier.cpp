#include "vit/classifier.h"

#include <ATen/ATen.h>

#include "api/guard.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "checkpoint/export.h"
#include "checkpoint/run_folder.h"
#include "data/codecs.h"
#include "data/decode.h"
#include "engine/evaluate.h"
#include "kernels/cpu.h"
#include "report/heat_map.h"
#include "report/page.h"
#include "report/score_page.h"

namespace vit {
namespace {

Description description_of(const Json& fields) {
  Description description;
  for (const auto& field : fields.items()) {
    description.emplace_back(field.key(), field.value().dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  return description;
}

Image image_of(const Pixels& pixels) {
  codecs::check_size(pixels.data != nullptr ? pixels.width : 0, pixels.height);
  const int64_t length = 3 * pixels.width;
  const int64_t step = pixels.row_bytes != 0 ? pixels.row_bytes : length;
  if (step < length) fail("rows of {} pixels cannot be {} bytes apart", pixels.width, step);
  Image image = Image::make(pixels.width, pixels.height, 3);
  for (int64_t y = 0; y < image.height; ++y) std::copy_n(pixels.data + y * step, length, image.at(0, y));
  return image;
}

std::string name_of(const Picture& picture) {
  return std::holds_alternative<std::string>(picture) ? std::get<std::string>(picture) : "the picture";
}

}  // namespace

struct Classifier::State {
  explicit State(const LoadOptions& options) : predictor(options), on_progress(options.on_progress) {}

  Image decoded(const Picture& picture) const {
    if (const auto* pixels = std::get_if<Pixels>(&picture)) return image_of(*pixels);
    const int64_t side = predictor.preprocessor.wanted_side();
    if (const auto* bytes = std::get_if<Encoded>(&picture))
      return decode_image({static_cast<const char*>(bytes->data), bytes->size}, side);
    std::unique_lock lock(mutex);
    const Source file = sources.find(std::get<std::string>(picture));
    lock.unlock();
    return decode_image(file.read(), side);
  }

  Predictor::Inputs inputs(const std::vector<Picture>& pictures) const {
    return {std::ssize(pictures), [&](int64_t i) { return predictor.preprocessor.from_rgb(decoded(pictures[i])); }};
  }

  Predictor predictor;
  ProgressCallback on_progress;
  mutable std::mutex mutex;
  mutable Sources sources;
};

Classifier::Classifier(const LoadOptions& options)
    : state_(guarded([&] { return std::make_shared<const State>(options); })) {}

Classifier::Classifier(const std::string& model) : Classifier(LoadOptions{model}) {}

const std::vector<std::string>& Classifier::classes() const { return state_->predictor.checkpoint.classes.names; }

int64_t Classifier::feature_count() const { return state_->predictor.settings.model.feature_dim(); }

Description Classifier::describe() const {
  const Predictor& predictor = state_->predictor;
  const Checkpoint& checkpoint = predictor.checkpoint;
  Settings settings = predictor.settings;
  settings.model.mlp_dim = settings.model.hidden_dim();
  settings.model.pretrained = checkpoint.config.settings.model.pretrained;
  Json sections = to_json(settings);
  sections["model"].erase("mlp_ratio");
  Json fields{{"file", predictor.file.string()},
              {"parameters", predictor.model.parameter_count()},
              {"classes", classes()},
              {"temperature", checkpoint.temperature}};
  if (const std::string& data = checkpoint.config.settings.data.path; !data.empty()) fields["trained_on"] = data;
  if (checkpoint.summary.is_object()) fields.update(checkpoint.summary);
  fields["model"] = sections["model"];
  fields["preprocess"] = sections["preprocess"];
  return description_of(fields);
}

Prediction Classifier::predict(const Picture& picture, int top_k) const {
  Prediction prediction = std::move(predict_batch({picture}, top_k)[0]);
  if (!prediction.error.empty()) fail("{}: {}", name_of(picture), prediction.error);
  return prediction;
}

std::vector<Prediction> Classifier::predict_batch(const std::vector<Picture>& pictures, int top_k) const {
  return guarded([&] {
    const auto [logits, errors] = state_->predictor.logits(state_->inputs(pictures));
    const auto [probabilities, indices] =
        logits.to(at::kDouble).softmax(1).topk(std::clamp<int64_t>(top_k, 1, logits.size(1)));
    const auto probability = probabilities.accessor<double, 2>();
    const auto index = indices.accessor<int64_t, 2>();
    std::vector<Prediction> predictions;
    for (int64_t i = 0; i < std::ssize(pictures); ++i) {
      Prediction& prediction = predictions.emplace_back(Prediction{.error = errors[i]});
      for (int64_t k = 0; k < index.size(1) && errors[i].empty(); ++k)
        prediction.top.push_back({classes()[index[i][k]], probability[i][k], index[i][k]});
    }
    return predictions;
  });
}

std::vector<Embedding> Classifier::embed_batch(const std::vector<Picture>& pictures) const {
  return guarded([&] {
    const auto [features, errors] = state_->predictor.features(state_->inputs(pictures));
    std::vector<Embedding> embeddings;
    for (int64_t i = 0; i < std::ssize(pictures); ++i) {
      const auto row = errors[i].empty() ? row_of(features, i) : std::span<const float>();
      embeddings.push_back({{row.begin(), row.end()}, errors[i]});
    }
    return embeddings;
  });
}

Explanation Classifier::explain(const Picture& picture, int64_t class_index) const {
  return guarded([&] {
    if (class_index < 0 || class_index >= std::ssize(classes()))
      fail<UsageError>("the model has no class {}", class_index);
    const Image image = naming(name_of(picture), [&] { return state_->decoded(picture); });
    const Evidence evidence = find_evidence(state_->predictor, image, class_index);
    return Explanation{evidence.grid, evidence.heat, heat_map_jpeg(evidence)};
  });
}

Evaluation Classifier::evaluate(const EvaluateOptions& options) const {
  return guarded([&] {
    const Predictor& predictor = state_->predictor;
    if (!options.report.empty()) check_page_name(options.report);
    auto [origin, scores] = vit::evaluate(predictor, options.data, options.split, state_->on_progress);
    if (!options.report.empty()) {
      const ScorePage page{.title = short_path(predictor.file),
                           .summary = fmt::format("Scored on {}; {} skipped.", origin, scores.evaluation.skipped),
                           .command = options.command,
                           .settings = predictor.checkpoint.config.settings,
                           .scores = scores};
      write_file(options.report, page.html());
    }
    return std::move(scores.evaluation);
  });
}

void Classifier::export_to(const std::string& path, ExportFormat format) const {
  guarded([&] {
    const Predictor& predictor = state_->predictor;
    predictor.require_head();
    if (is_inside(predictor.file, expand_home(path)))
      fail<UsageError>("{} holds the model itself; choose another place", path);
    export_model({&predictor.model, predictor.settings.preprocess, classes(), predictor.checkpoint.temperature}, format,
                 expand_home(path));
  });
}

std::vector<std::string> Classifier::find_images(const std::string& path) const {
  return guarded([&] {
    const std::scoped_lock lock(state_->mutex);
    const auto files = state_->sources.list(path);
    if (!files) return std::vector{path};
    std::vector<std::string> images;
    for (const Source& file : *files) {
      if (file.is_image()) images.push_back(file.path);
    }
    return images;
  });
}

Description describe_machine(const RuntimeOptions& options) {
  return guarded([&] {
    const Runtime runtime = start_runtime(options);
    return description_of({{"version", VIT_VERSION},
                           {"device", runtime.device.str()},
                           {"precision", runtime.precision_name()},
                           {"threads", thread_count()},
                           {"path", ops::is_tuned(runtime.device, runtime.pass()) ? "tuned" : "plain"},
                           {"instruction_set", kernels::vector_target()}});
  });
}

bool has_latest_run() { return is_finished_run(kLatestRun); }

void set_quiet(bool quiet) { log::set_quiet(quiet); }

}  // namespace vit
