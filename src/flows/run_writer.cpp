#include "flows/run_writer.h"

#include "dataset/dataset.h"
#include "flows/saved_data.h"
#include "runtime/prepared.h"
#include "train/checkpoint_writer.h"

namespace vit {

void RunWriter::start(RunHeading heading) {
  settings_ = heading.settings;
  report_ = RunReport(std::move(heading));
  if (folder_ == nullptr) return;
  write_file(path_ / kConfigFile, to_yaml(settings_));
  write_lists();
  folder_->mark_started();
}

void RunWriter::write_lists() const {
  const auto label_of = [&](const Sample& sample) { return data_->task->label_of(sample); };
  write_list(path_ / kTrainList, data_->train, label_of);
  write_list(path_ / kEvalList, data_->eval, label_of);
}

void RunWriter::save_step(int64_t step, const Model& model, TensorFile training_state) const {
  if (folder_ == nullptr) return;
  save_checkpoint(folder_->checkpoint_path(step), checkpoint_of(model, std::move(training_state)));
  folder_->keep_checkpoints(settings_.train.keep_checkpoints, step);
}

void RunWriter::update_report(const Observations& observations, RunState state) {
  if (folder_ != nullptr) report_.update(observations, state);
}

void RunWriter::save_times(double train_seconds, double predict_seconds) const {
  if (folder_ != nullptr)
    write_file(path_ / kTimesFile,
               Json{{"train_seconds", train_seconds}, {"predict_seconds", predict_seconds}}.dump() + '\n');
}

void RunWriter::save_final(const Model& model, const Calibration& calibration,
                           const std::optional<Familiarity>& familiarity, std::span<const Image> typical,
                           Json summary) const {
  if (folder_ == nullptr) return;
  Checkpoint checkpoint = checkpoint_of(model, {});
  checkpoint.calibration = calibration;
  checkpoint.familiarity = familiarity;
  if (!typical.empty()) checkpoint.int8 = calibrate_int8(model.architecture(), checkpoint.weights, typical);
  checkpoint.summary = std::move(summary);
  save_checkpoint(folder_->path() / kFinalFile, std::move(checkpoint));
}

Checkpoint RunWriter::checkpoint_of(const Model& model, TensorFile training_state) const {
  Checkpoint checkpoint{
      .classes = data_->task->classes(), .weights = arrays_of(model.state_dict()), .resume = std::move(training_state)};
  remember_data(*data_, checkpoint);
  checkpoint.config.settings = settings_;
  return checkpoint;
}

}  // namespace vit
