#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "base/files.h"
#include "dataset/archive.h"

namespace vit {

/// A file on disk or in an archive. An archive counts as a folder, so an entry's path is `Data.zip/Data/1_1.png`.
struct Source {
  std::string path;
  std::shared_ptr<const Archive> archive;
  size_t entry = 0;

  /// Throws Error with the cause alone.
  std::string read() const;
  bool is_image() const;
};

/// Whether a file or folder of this name is hidden, or was left behind by an operating system.
bool is_ignored(const fs::path& name);

/// Finds sources, and opens each archive once.
class Sources {
 public:
  /// The source may not exist; reading it will say so.
  Source find(const std::string& path);
  bool exists(const std::string& path);

  /// Every file below a folder or in an archive, sorted by path, but for the ignored ones. Nothing if `path` is
  /// neither.
  std::optional<std::vector<Source>> list(const std::string& path);

 private:
  struct Mount {
    fs::path root;
    std::shared_ptr<const Archive> archive;
    std::unordered_map<std::string_view, size_t> entries;
  };

  /// The archive that `folder` is or lies in, or null.
  const Mount* mount_of(const fs::path& folder);

  std::map<fs::path, std::shared_ptr<const Mount>> mounts_;
};

}  // namespace vit
