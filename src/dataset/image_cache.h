#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "dataset/sample.h"
#include "image/preprocess.h"

namespace vit {

/// Reads the sample's file, sets its hash and preprocesses it. Throws Error with the cause alone.
Image load_sample(Sample& sample, const Preprocessor& preprocessor);

/// Keeps preprocessed images, up to a bound. Each epoch reads every image once, so evicting one to admit another would
/// gain nothing: what does not fit is decoded again each time. Safe from several threads.
class ImageCache {
 public:
  explicit ImageCache(int64_t bytes) : room_(bytes) {}

  /// Preprocesses the sample's decoded picture and keeps it, if there is still room.
  void admit(const Sample& sample, const Image& picture, const Preprocessor& preprocessor);

  /// For samples that were admitted once. The pixels are shared, so they must not be changed.
  Image get(const Sample& sample, const Preprocessor& preprocessor);

 private:
  void keep(uint64_t hash, const Preprocessor& preprocessor, const Image& image);
  auto& shelf(const Preprocessor& preprocessor) { return images_.at(preprocessor.gives_model_input() ? 0 : 1); }

  std::mutex mutex_;
  int64_t room_;
  std::atomic<bool> full_ = false;
  std::array<std::unordered_map<uint64_t, Image>, 2> images_;
};

}  // namespace vit
