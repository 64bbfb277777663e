#include "dataset/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <zip.h>
#include <zlib.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace vit {
namespace {

/// Read in place through libzip, since libarchive cannot go straight to an entry.
class Zip : public Archive {
 public:
  Zip(const fs::path& path, const std::string& encoding) {
    int code = 0;
    zip_.reset(zip_open(path.c_str(), ZIP_RDONLY, &code));
    if (!zip_) fail("the zip archive is damaged or cut off");
    const auto count = static_cast<zip_uint64_t>(zip_get_num_entries(zip_.get(), 0));
    for (zip_uint64_t entry = 0; entry < count; ++entry) {
      zip_stat_t status{};
      if (zip_stat_index(zip_.get(), entry, 0, &status) != 0) fail("{}", zip_strerror(zip_.get()));
      // libzip gives a name that is marked as UTF-8 as it is, and strictly takes any other for code page 437.
      const std::string stored = zip_get_name(zip_.get(), entry, ZIP_FL_ENC_RAW);
      const char* strict = zip_get_name(zip_.get(), entry, ZIP_FL_ENC_STRICT);
      const bool converts = !encoding.empty() && (!is_utf8(stored) || strict == nullptr || stored != strict);
      if (!converts && !is_utf8(stored)) note_unknown_encoding();
      add_name(converts ? to_utf8(stored, encoding) : status.name, true);
      entries_.push_back({status.size, status.comp_size, status.crc, can_inflate_apart(status)});
    }
  }

  size_t size(size_t entry) const override { return entries_[entry].size; }

  std::string read(size_t entry, size_t limit) const override {
    const Entry& stated = entries_[entry];
    if (stated.inflates_apart && limit >= stated.size)
      return inflated(copy_out(entry, stated.packed_size, ZIP_FL_COMPRESSED), stated);
    // Asking for one byte more reaches the entry's end, where its checksum is tested.
    return copy_out(entry, std::min(limit, stated.size + 1), 0);
  }

 private:
  struct Entry {
    size_t size = 0;
    size_t packed_size = 0;
    uint32_t crc = 0;
    bool inflates_apart = false;  ///< Outside the lock, since libzip serves one thread at a time.
  };

  static bool can_inflate_apart(const zip_stat_t& status) {
    return status.comp_method == ZIP_CM_DEFLATE && status.encryption_method == ZIP_EM_NONE &&
           std::max(status.size, status.comp_size) <= kMaxFileBytes;
  }

  static std::string inflated(std::string packed, const Entry& stated) {
    std::string bytes(stated.size, '\0');
    z_stream stream{.next_in = reinterpret_cast<Bytef*>(packed.data()),
                    .avail_in = static_cast<uInt>(packed.size()),
                    .next_out = reinterpret_cast<Bytef*>(bytes.data()),
                    .avail_out = static_cast<uInt>(bytes.size())};
    const bool ended = inflateInit2(&stream, -MAX_WBITS) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END;
    inflateEnd(&stream);
    if (!ended || crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != stated.crc)
      fail("damaged in the archive: its checksum does not match");
    return bytes;
  }

  std::string copy_out(size_t entry, size_t most, zip_flags_t flags) const {
    std::string bytes(most, '\0');
    const std::scoped_lock lock(mutex_);
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(zip_.get(), entry, flags),
                                                                  &zip_fclose);
    if (!file) fail("{}", zip_strerror(zip_.get()));
    size_t done = 0;
    while (done < bytes.size()) {
      const zip_int64_t got = zip_fread(file.get(), &bytes[done], bytes.size() - done);
      if (got < 0) fail("damaged in the archive: {}", zip_file_strerror(file.get()));
      if (got == 0) break;
      done += static_cast<size_t>(got);
    }
    bytes.resize(done);
    return bytes;
  }

  mutable std::mutex mutex_;
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip_{nullptr, &zip_discard};
  std::vector<Entry> entries_;
};

/// A compressed tar can only be read from the start, so its entries are spooled into one nameless temporary file.
class Tar : public Archive {
 public:
  /// Photos hardly shrink at all; uncompressed drawings may by tens of times.
  static constexpr size_t kMaxExpansion = 200;

  Tar(archive* reader, archive_entry* entry, size_t archive_bytes, const std::string& encoding) {
    const size_t limit = std::max(kMaxFileBytes, archive_bytes * kMaxExpansion);
    std::string block(size_t{1} << 18, '\0');
    size_t end = 0;
    int status = ARCHIVE_OK;
    for (; status == ARCHIVE_OK || status == ARCHIVE_WARN; status = archive_read_next_header(reader, &entry)) {
      const char* name = archive_entry_pathname(entry);
      if (name == nullptr) name = archive_entry_pathname_utf8(entry);
      const char* twin = archive_entry_hardlink(entry);
      const std::string stored = name != nullptr ? name : "";
      if (encoding.empty() && !is_utf8(stored)) note_unknown_encoding();
      add_name(encoding.empty() || is_utf8(stored) ? stored : to_utf8(stored, encoding),
               archive_entry_filetype(entry) == AE_IFREG || twin != nullptr);
      const size_t start = end;
      if (static_cast<size_t>(archive_entry_size(entry)) > limit - end) {
        fail("the archive expands to more than {} times its size", kMaxExpansion);
      }
      while (const la_ssize_t got = archive_read_data(reader, block.data(), block.size())) {
        if (got < 0) damaged(reader);
        spool_->append({block.data(), static_cast<size_t>(got)});
        end += static_cast<size_t>(got);
      }
      extents_.push_back(twin != nullptr ? by_name_[twin] : Extent{start, end - start});
      if (name != nullptr) by_name_[name] = extents_.back();
    }
    if (status != ARCHIVE_EOF) damaged(reader);
    by_name_.clear();
  }

  size_t size(size_t entry) const override { return extents_[entry].size; }

  std::string read(size_t entry, size_t limit) const override {
    return spool_->read(extents_[entry].offset, std::min(limit, size(entry)));
  }

 private:
  struct Extent {
    size_t offset = 0;
    size_t size = 0;
  };

  [[noreturn]] static void damaged(archive* reader) {
    const char* cause = archive_error_string(reader);
    fail("the archive is damaged or cut off: {}", cause != nullptr ? cause : "unknown cause");
  }

  std::unique_ptr<File> spool_ = File::temporary();
  std::vector<Extent> extents_;
  std::unordered_map<std::string, Extent> by_name_;  // For hard links.
};

}  // namespace

void Archive::add_name(std::string name, bool is_file) {
  std::ranges::replace(name, '\\', '/');
  const bool listed = is_file && !name.ends_with('/');
  names_.push_back(listed ? fs::path(name).lexically_normal().relative_path().string() : "");
}

std::shared_ptr<const Archive> Archive::open(const fs::path& path, const std::string& encoding) {
  const FileVersion version = version_of(path);
  const auto opened = with_error_prefix(path.string(), [&]() -> std::shared_ptr<Archive> {
    const File file(path, O_RDONLY);
    const std::string start = file.read(0, 4);
    if (start == "PK\3\4" || start == "PK\5\6") return std::make_shared<Zip>(path, encoding);

    const std::unique_ptr<archive, decltype(&archive_read_free)> reader(archive_read_new(), &archive_read_free);
    archive_read_support_format_tar(reader.get());
    for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
                               archive_read_support_filter_xz, archive_read_support_filter_zstd}) {
      support(reader.get());
    }
    archive_entry* first = nullptr;
    if (archive_read_open_fd(reader.get(), file.descriptor(), size_t{1} << 18) != ARCHIVE_OK) return nullptr;
    const int status = archive_read_next_header(reader.get(), &first);
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return nullptr;
    return std::make_shared<Tar>(reader.get(), first, file.size(), encoding);
  });
  if (opened) opened->version_ = version;
  return opened;
}

}  // namespace vit
