#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "base/files.h"
#include "base/log.h"
#include "dataset/archive.h"

namespace vit {

/// A file on disk or in an archive. An archive counts as a folder, so an entry's path is `Data.zip/Data/1_1.png`.
struct Source {
  std::string path;
  std::shared_ptr<const Archive> archive;
  size_t entry = 0;

  /// Throws Error with the cause alone.
  std::string read() const;
  std::string read_start(size_t bytes) const;

  /// As a file; a folder is none.
  bool exists() const;
  /// Also if it is in a format that cannot be read, so that it is counted and named like any other such file.
  bool is_image() const;
};

/// Whether a file or folder of this name is hidden, or was left behind by an operating system.
bool is_ignored(const fs::path& name);

/// Those at this path with any extension, among files that are sorted by path.
std::vector<const Source*> with_any_extension(std::string_view path_without_extension,
                                              const std::vector<Source>& files);

/// Removes cameras' RAW files, with one notice. They hold sensor data, and at best a preview to show.
void leave_out_raw_files(std::vector<Source>& files, const std::string& root, const Log& log);

/// Finds sources, and opens each archive once.
class Sources {
 public:
  /// `encoding` is that of the names in archives that do not say theirs; empty for UTF-8.
  explicit Sources(std::string encoding = "", Log log = {}) : encoding_(std::move(encoding)), log_(std::move(log)) {}

  /// The source may not exist; reading it will say so.
  Source find(const std::string& path);

  /// Every file below a folder or in an archive, sorted by path, but for the ignored ones. Nothing if `path` is
  /// neither.
  std::optional<std::vector<Source>> list(const std::string& path);

  /// For a process that lives long: lets go of archives that were replaced, and of all once it has many open.
  void forget_stale();

 private:
  struct Mount {
    fs::path root;
    std::shared_ptr<const Archive> archive;
    std::unordered_map<std::string_view, size_t> entries;
  };

  /// The archive that `folder` is or lies in, or null.
  const Mount* mount_of(const std::string& folder);

  std::string encoding_;
  Log log_;
  std::unordered_map<std::string, std::shared_ptr<const Mount>> mounts_;
};

}  // namespace vit
