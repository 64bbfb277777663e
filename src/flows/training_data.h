#pragma once

#include "dataset/image_cache.h"
#include "task/task.h"
#include "train/context.h"

namespace vit {

/// A run's images. Once read, both lists are in the order of their hashes, so nothing depends on names or listing
/// order.
struct TrainingData {
  std::unique_ptr<Task> task;
  std::vector<Sample> train;
  std::vector<Sample> eval;
  bool splits_itself = false;  ///< The data brings no evaluation images, and the run is to set some aside.
  int64_t skipped = 0;
  int64_t unused = 0;                      ///< For lack of time.
  std::vector<uint64_t> ancestors_images;  ///< As in Checkpoint.

  /// Changes with any training image or its target.
  int64_t fingerprint() const;
};

/// Such as "90 images to train on, 10 to evaluate on".
std::string describe_split(const TrainingData& data);

std::vector<uint64_t> hashes_of(std::span<const Sample> samples);

/// Finds the images and their targets, without reading them. `eval` is empty if the data brings none.
TrainingData find_training_data(const DataSettings& asked, const fs::path& run, const Log& log);

/// Drops the unreadable images. Those that it has to decode go into `cache`.
void read_training_data(TrainingData& data, const Settings& settings, ImageCache& cache,
                        const TrainingContext& context);

/// Moves about `data.eval_fraction` of the training images into `eval`, in place of any that were there.
void split_automatically(TrainingData& data, const DataSettings& settings);

/// Moves about `train.holdout_fraction` of the samples out, to choose and calibrate by, and returns them.
std::vector<Sample> hold_out(std::vector<Sample>& samples, const Settings& settings);

}  // namespace vit
