#pragma once

#include <set>

#include "base/files.h"
#include "report/observations.h"

namespace vit {

/// A run's figures for TensorBoard. It follows a file as it grows, so this one is only ever added to.
class EventFile {
 public:
  /// Replaces the files of the run's earlier processes, which may have gone past the step that it resumes from.
  explicit EventFile(const fs::path& folder);

  /// Adds the figures that are new.
  void update(const History& history);

 private:
  void append(const std::string& records) const;

  fs::path path_;
  std::unique_ptr<File> file_;
  std::set<std::pair<int64_t, std::string>> written_;
};

}  // namespace vit
