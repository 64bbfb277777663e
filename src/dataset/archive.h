#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/files.h"

namespace vit {

/// The most that is read of one image or list.
constexpr size_t kMaxFileBytes = size_t{1} << 29;

/// A zip or tar archive. Entries are only ever read into memory, so their names cannot reach the file system.
class Archive {
 public:
  /// Null if the file is no archive. `encoding` is that of the names that are not marked as UTF-8; it may be empty.
  static std::shared_ptr<const Archive> open(const std::filesystem::path& path, const std::string& encoding);

  Archive() = default;
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  virtual ~Archive() = default;

  /// One per entry, with `/` between folders; empty for entries that are not files.
  const std::vector<std::string>& names() const { return names_; }

  /// Whether some names are neither UTF-8 nor in a given encoding, so that they are not as their author wrote them.
  bool has_unknown_encoding() const { return unknown_encoding_; }

  /// Of its file, from before any of it was read.
  const FileVersion& version() const { return version_; }

  /// At most `limit` bytes from the start of the entry. Safe from several threads.
  virtual std::string read(size_t entry, size_t limit) const = 0;
  virtual size_t size(size_t entry) const = 0;

 protected:
  void add_name(std::string name, bool is_file);
  void note_unknown_encoding() { unknown_encoding_ = true; }

 private:
  std::vector<std::string> names_;
  bool unknown_encoding_ = false;
  FileVersion version_;
};

}  // namespace vit
