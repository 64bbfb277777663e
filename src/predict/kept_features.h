#pragma once

#include "predict/predictor.h"
#include "store/known_files.h"

namespace vit {

/// A predictor's features of files, through the cache. Any number of threads may share it.
class KeptFeatures {
 public:
  /// Null if there is no cache to use. The predictor must outlive it.
  static std::unique_ptr<KeptFeatures> open(const Predictor& predictor, const Log& log);

  KeptFeatures(const Predictor& predictor, const CacheFolder& cache, uint64_t identity);

  /// As Predictor::features.
  Extracted of_files(int64_t count, const std::function<Source(int64_t)>& file_at);

 private:
  const Predictor* predictor_;
  int64_t width_;
  KnownFiles files_;
  CacheTable features_;
};

}  // namespace vit
