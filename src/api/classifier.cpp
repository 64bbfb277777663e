#include "vit/classifier.h"

#include <ATen/ATen.h>

#include "api/guard.h"
#include "base/parallel.h"
#include "base/text.h"
#include "checkpoint/run_folder.h"
#include "engine/evaluate.h"
#include "engine/scores.h"
#include "kernels/cpu.h"

namespace vit {
namespace {

Description description_of(const Json& fields) {
  Description description;
  for (const auto& field : fields.items()) {
    description.emplace_back(field.key(), field.value().dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  return description;
}

}  // namespace

struct Classifier::State {
  explicit State(const LoadOptions& options) : predictor(options), on_progress(options.on_progress) {}

  std::vector<Sample> samples_at(std::span<const std::string> paths) const {
    const std::scoped_lock lock(mutex);
    std::vector<Sample> samples;
    for (const std::string& path : paths) {
      try {
        samples.push_back({sources.find(path)});
      } catch (const Error&) {  // A damaged archive: reading the path will fail, for this image alone.
        samples.push_back({{path}});
      }
    }
    return samples;
  }

  Predictor predictor;
  ProgressCallback on_progress;
  mutable std::mutex mutex;
  mutable Sources sources;
};

Classifier::Classifier(const LoadOptions& options)
    : state_(guarded([&] { return std::make_shared<const State>(options); })) {}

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

std::vector<Prediction> Classifier::predict(std::span<const std::string> paths, int top_k) const {
  return guarded([&] {
    auto samples = state_->samples_at(paths);
    const auto [logits, errors] = state_->predictor.logits(samples);
    const auto [probabilities, indices] =
        logits.to(at::kDouble).softmax(1).topk(std::clamp<int64_t>(top_k, 1, logits.size(1)));
    const auto probability = probabilities.accessor<double, 2>();
    const auto index = indices.accessor<int64_t, 2>();
    std::vector<Prediction> predictions;
    for (int64_t i = 0; i < std::ssize(paths); ++i) {
      Prediction& prediction = predictions.emplace_back(Prediction{.error = errors[i]});
      for (int64_t k = 0; k < index.size(1) && errors[i].empty(); ++k)
        prediction.top.push_back({classes()[index[i][k]], probability[i][k]});
    }
    return predictions;
  });
}

std::vector<Embedding> Classifier::embed(std::span<const std::string> paths) const {
  return guarded([&] {
    auto samples = state_->samples_at(paths);
    const auto [features, errors] = state_->predictor.features(samples);
    std::vector<Embedding> embeddings;
    for (int64_t i = 0; i < std::ssize(paths); ++i) {
      const auto row = errors[i].empty() ? row_of(features, i) : std::span<const float>();
      embeddings.push_back({{row.begin(), row.end()}, errors[i]});
    }
    return embeddings;
  });
}

Evaluation Classifier::evaluate(const std::string& data, const std::string& split) const {
  return guarded([&] { return vit::evaluate(state_->predictor, data, split, state_->on_progress); });
}

std::vector<std::string> find_images(const std::string& path) {
  return guarded([&] {
    const auto files = Sources().list(path);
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

}  // namespace vit
