#include "flows/run_writer.h"

#include "dataset/dataset.h"
#include "train/checkpoint_writer.h"

namespace vit {

RunWriter::RunWriter(const RunFolder* folder, RunHeading heading, const TrainingData& data)
    : folder_(folder), data_(&data), settings_(heading.settings), report_(std::move(heading)) {
  if (folder == nullptr) return;
  const auto label_of = [&](const Sample& sample) { return data.task->label_of(sample); };
  write_file(folder->path() / kConfigFile, to_yaml(settings_));
  write_list(folder->path() / kTrainList, data.train, label_of);
  write_list(folder->path() / kEvalList, data.eval, label_of);
  folder->mark_started();
}

void RunWriter::save_step(int64_t step, const Model& model, TensorFile training_state) const {
  if (folder_ == nullptr) return;
  Checkpoint checkpoint = checkpoint_of(model);
  checkpoint.resume = std::move(training_state);
  checkpoint.resume.values["data"] = data_->fingerprint();
  save_checkpoint(folder_->checkpoint_path(step), std::move(checkpoint));
  folder_->keep_checkpoints(settings_.train.keep_checkpoints, step);
}

void RunWriter::update_report(const Observations& observations, RunState state) {
  if (folder_ != nullptr) report_.update(observations, state);
}

void RunWriter::save_final(const Model& model, const Calibration& calibration, Json summary) const {
  if (folder_ == nullptr) return;
  Checkpoint checkpoint = checkpoint_of(model);
  checkpoint.calibration = calibration;
  checkpoint.summary = std::move(summary);
  save_checkpoint(folder_->path() / kFinalFile, std::move(checkpoint));
}

Checkpoint RunWriter::checkpoint_of(const Model& model) const {
  Checkpoint checkpoint{.classes = data_->task->classes(),
                        .weights = arrays_of(model.state_dict()),
                        .training_images = data_->train_hashes()};
  checkpoint.config.settings = settings_;
  return checkpoint;
}

}  // namespace vit
