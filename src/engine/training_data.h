#pragma once

#include "data/classes.h"
#include "data/image_cache.h"
#include "engine/events.h"

namespace vit {

/// A run's images. Both lists are in the order of their hashes, so nothing depends on names or listing order.
struct TrainingData {
  Classes classes;
  std::vector<Sample> train;
  std::vector<Sample> eval;
  int64_t skipped = 0;

  /// Changes with any training image or its class.
  int64_t fingerprint() const;
  std::vector<uint64_t> train_hashes() const;
};

/// Finds the images and their classes, without reading them. `eval` is empty if the data brings none.
TrainingData find_training_data(const DataSettings& settings);

/// Reads every image into `cache`, drops the unreadable ones, and splits off the evaluation images if there are none.
void read_training_data(TrainingData& data, const Settings& settings, ImageCache& cache, const Events& events);

}  // namespace vit
