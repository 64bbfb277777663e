#pragma once

#include "image/preprocess.h"
#include "runtime/network.h"
#include "task/task.h"
#include "weights/model_file.h"

namespace vit {

/// A model opened for inference, with its preprocessing and its task. Any number of threads may share it.
class Predictor {
 public:
  /// As Engine::on_gpu. Only a machine with a GPU needs it.
  using Upload = std::function<Encoders(const Architecture&, const Arrays&, const Machine&)>;

  /// `checkpoint` is what `file` holds. `asked` is the caller's config, which may change what the weights leave open.
  Predictor(ModelFile file, Checkpoint checkpoint, const Config& asked, const Machine& machine, const Upload& upload);
  Predictor(const Predictor&) = delete;
  Predictor& operator=(const Predictor&) = delete;
  ~Predictor() = default;

  const fs::path& path() const { return file_.path(); }
  /// Without its tensors.
  const Checkpoint& checkpoint() const { return checkpoint_; }
  /// The checkpoint's, as far as the caller's config does not change them.
  const Settings& settings() const { return settings_; }
  const Preprocessor& preprocessor() const { return preprocessor_; }
  const Network& network() const { return network_; }
  const Task& task() const { return *task_; }

  /// Loading them also sets each sample's hash.
  Pictures reading(std::span<Sample> samples) const;

  /// The checkpoint's, with the caller's thresholds.
  const Calibration& calibration() const { return checkpoint_.calibration; }
  /// Refuses classes that the model does not have.
  void set_thresholds(const std::map<std::string, double>& thresholds);
  /// Nothing if the model has none, or the caller's config changes its features.
  const std::optional<Familiarity>& familiarity() const { return checkpoint_.familiarity; }

  /// Each row has the outputs before calibration, and then the unfamiliarity if the model can tell it.
  Extracted rows(const Pictures& pictures) const;
  std::span<const float> outputs_in(std::span<const float> row) const { return row.first(task_->outputs()); }
  Prediction answer(std::span<const float> row, int top_k) const;

  Extracted features(const Pictures& pictures) const;

  /// In fp32, from the file again: only exports need them all.
  Arrays full_weights() const;

  /// Where it was trained and scored, which nothing may be written into.
  std::vector<std::string> training_data() const {
    return {checkpoint_.config.settings.data.path, checkpoint_.config.settings.data.eval_path};
  }

  /// Refuses a backbone that has nothing to predict.
  void require_head() const;

 private:
  Extracted checked(Extracted result) const;

  ModelFile file_;
  Checkpoint checkpoint_;
  Settings settings_;
  Preprocessor preprocessor_;
  std::unique_ptr<const Task> task_;
  Network network_;
  Encoders encoders_;
};

}  // namespace vit
