#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace vit {

namespace fs = std::filesystem;

/// An open file. Its errors give the cause and leave it to the caller to name the file.
class File {
 public:
  File(const fs::path& path, int flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  /// A file with no name, which goes when it is closed.
  static std::unique_ptr<File> temporary();

  int descriptor() const { return descriptor_; }
  size_t size() const;
  std::string read(size_t offset, size_t count) const;
  void append(std::string_view bytes) const;

 private:
  int descriptor_;
};

/// Writes beside `path` and renames on commit, so that `path` always holds a whole file: the old one or the new one.
class AtomicFile {
 public:
  explicit AtomicFile(fs::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void append(std::string_view bytes) const;
  void overwrite_start(std::string_view bytes) const;

  /// `durable` waits for the disk, so that the file also survives a power cut.
  void commit(bool durable = true);

  /// True for what a killed writer leaves behind.
  static bool is_leftover(const fs::path& path);

 private:
  fs::path path_;
  fs::path partial_;
  std::unique_ptr<File> file_;
};

/// A read-only view of a file, whose pages are read when first touched. It outlives the file's name, but shows any
/// change that is written into the file itself.
class MappedFile {
 public:
  explicit MappedFile(const fs::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {data_, size_}; }

  /// Whether the file has been written to since it was mapped.
  bool changed() const;

  /// Holds a copy until release_pages. Reading a page that another program has cut off would end this process.
  void take_snapshot() const;

  /// Gives the pages that were touched back to the system.
  void release_pages() const;

 private:
  File file_;
  std::pair<int64_t, int64_t> written_;
  size_t size_;
  char* data_ = nullptr;
};

/// Changes when the file at a path is written to or replaced.
struct FileVersion {
  int64_t inode = 0;
  int64_t size = 0;
  int64_t changed_seconds = 0;  ///< Unlike the time of modification, no program can set this one back.
  int64_t changed_nanoseconds = 0;

  bool operator==(const FileVersion&) const = default;
};
FileVersion version_of(const fs::path& path);

/// The whole file; pipes work too.
std::string read_file(const fs::path& path);
void write_file(const fs::path& path, std::string_view bytes, bool durable = true);
void make_folder(const fs::path& path);

/// Points `link` at `target` in one step.
void replace_symlink(const fs::path& target, const fs::path& link);

/// Replaces a leading `~` with the home folder.
std::string expand_home(std::string_view path);

/// The path in that environment variable, or `otherwise` if it is not set.
fs::path path_variable(const char* name, const fs::path& otherwise);

/// XDG_CACHE_HOME.
fs::path user_cache_folder();

/// Absolute, with no `.`, `..` or trailing slash. Links are kept, because their names can be class names.
fs::path absolute_path(const fs::path& path);

/// True if `path` is `folder` or lies below it, after following links.
bool is_inside(const fs::path& path, const fs::path& folder);

/// Throws UsageError if `written` would be inside one of the folders among `data`.
void require_outside(const fs::path& written, std::span<const std::string> data);

}  // namespace vit
