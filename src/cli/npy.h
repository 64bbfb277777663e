#pragma once

#include <span>

#include "base/files.h"

namespace vit::cli {

/// Streams float32 rows into a NumPy file, which appears only once it is whole.
class NpyWriter {
 public:
  NpyWriter(const fs::path& path, int64_t width);

  void add(std::span<const float> row);
  void commit();
  int64_t rows() const { return rows_; }

 private:
  std::string header() const;

  AtomicFile file_;
  int64_t width_;
  int64_t rows_ = 0;
};

}  // namespace vit::cli
