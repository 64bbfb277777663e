#pragma once

#include <memory>

#include "vit/results.h"

namespace vit {

struct EmbeddingSummary {
  std::string features_file;
  std::string paths_file;
  int64_t images = 0;
  int64_t dimensions = 0;
  int64_t skipped = 0;
};

/// Streams features into FILE.npy, and their paths into FILE.paths.txt. Both appear only on commit().
class VIT_API EmbeddingFile {
 public:
  EmbeddingFile(const std::string& path, int64_t dimensions);
  EmbeddingFile(const EmbeddingFile&) = delete;
  EmbeddingFile& operator=(const EmbeddingFile&) = delete;
  ~EmbeddingFile();

  /// One that has an error is only counted.
  void add(const std::string& path, const Embedding& embedding);

  /// Throws Error if there are no features at all.
  EmbeddingSummary commit();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace vit
