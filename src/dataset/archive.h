#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace vit {

/// The most that is read of one image or list.
constexpr size_t kMaxFileBytes = size_t{1} << 29;

/// A zip or tar archive. Entries are only ever read into memory, so their names cannot reach the file system.
class Archive {
 public:
  /// Null if the file is no archive.
  static std::shared_ptr<const Archive> open(const std::filesystem::path& path);

  Archive() = default;
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  virtual ~Archive() = default;

  /// One per entry, with `/` between folders; empty for entries that are not files.
  const std::vector<std::string>& names() const { return names_; }

  /// At most `limit` bytes from the start of the entry. Safe from several threads.
  virtual std::string read(size_t entry, size_t limit) const = 0;
  virtual size_t size(size_t entry) const = 0;

 protected:
  void add_name(const char* name, bool is_file);

 private:
  std::vector<std::string> names_;
};

}  // namespace vit
