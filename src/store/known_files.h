#pragma once

#include "dataset/sample.h"
#include "image/preprocess.h"
#include "store/cache_table.h"

namespace vit {

/// Remembers what was in image files, by their path, size and time, so that unchanged ones need not be read again.
/// Safe from several threads. Its errors give the cause alone.
class KnownFiles {
 public:
  KnownFiles(const std::optional<CacheFolder>& cache, Preprocessor preprocessor);

  /// The hash of the file's bytes, if it has not changed since it was read.
  std::optional<uint64_t> hash_of(const Source& source) const;

  /// The file's bytes. It sets the sample's hash.
  std::string read(Sample& sample);

  /// Sets the sample's hashes, and whether it is plain. It gives the decoded picture if it needed that.
  Image inspect(Sample& sample);

 private:
  struct Look {
    PerceptualHash perceptual_hash;
    bool plain = false;
  };

  Preprocessor preprocessor_;
  CacheTable hashes_;  // By path and version.
  CacheTable looks_;   // By hash.
};

}  // namespace vit
