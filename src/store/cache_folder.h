#pragma once

#include <optional>

#include "base/files.h"
#include "base/log.h"

namespace vit {

/// Where features are kept between commands, and how much of the disk they may take.
class CacheFolder {
 public:
  static constexpr auto kExtension = ".records";

  /// The one that VIT_CACHE and VIT_CACHE_MB describe. It may not exist yet.
  static CacheFolder from_environment();

  /// As above, and ready for use. Nothing, with a line in the log, if it cannot be made or is not the user's own.
  static std::optional<CacheFolder> open(const Log& log);

  CacheFolder(fs::path path, int64_t limit) : path_(std::move(path)), limit_(limit) {}

  const fs::path& path() const { return path_; }
  /// In bytes, as is the next.
  int64_t limit() const { return limit_; }
  /// What it takes of the disk.
  int64_t size() const;

  /// Removes the files that were used longest ago until `bytes` more fit. It spares those used since this object was
  /// made: a set that is larger than the cache would otherwise push out its own start, and never find anything.
  bool make_room(int64_t bytes) const;

  /// Removes the cache's own files, and nothing else.
  void clear() const;

  struct Entry {
    fs::file_time_type used;
    fs::path path;
    int64_t reserved_bytes = 0;
    int64_t written_bytes = 0;
  };

  /// Those whose names start so, the least recently used first.
  std::vector<Entry> files(std::string_view prefix = "") const;

 private:
  fs::path path_;
  int64_t limit_;
  fs::file_time_type opened_ = fs::file_time_type::clock::now();
};

}  // namespace vit
