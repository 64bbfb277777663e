#pragma once

#include "base/context.h"
#include "dataset/image_cache.h"
#include "task/task.h"

namespace vit {

/// A run's images. Once read, both lists are in the order of their hashes, so nothing depends on names or listing
/// order.
struct TrainingData {
  std::unique_ptr<Task> task;
  std::vector<Sample> train;
  std::vector<Sample> eval;
  int64_t skipped = 0;

  /// Changes with any training image or its target.
  int64_t fingerprint() const;
  std::vector<uint64_t> train_hashes() const;
};

/// Finds the images and their targets, without reading them. `eval` is empty if the data brings none.
TrainingData find_training_data(const DataSettings& settings, const Log& log);

/// Reads every image into `cache`, drops the unreadable ones, and splits off the evaluation images if there are none.
void read_training_data(TrainingData& data, const Settings& settings, ImageCache& cache, const Context& context);

/// Moves about `train.holdout_fraction` of the samples out, to choose and calibrate by, and returns them.
std::vector<Sample> hold_out(std::vector<Sample>& samples, const Settings& settings);

}  // namespace vit
