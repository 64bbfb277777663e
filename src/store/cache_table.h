#pragma once

#include <mutex>
#include <unordered_map>

#include "store/cache_folder.h"

namespace vit {

/// Records of one size in the cache, by key. Any number of threads and processes may use one table at once. A record
/// that cannot be written, or read back whole, is merely missing.
///
/// A table is a few files, so that the least used can be dropped whole. Each has room for so many keys, then for as
/// many records, each behind its checksum. One process at a time appends to a file: the record first, then its key.
class CacheTable {
 public:
  /// `identity` stands for all that the records depend on, beside their keys. With no folder, nothing is kept.
  CacheTable(std::optional<CacheFolder> folder, uint64_t identity, size_t record_bytes);

  bool is_kept() const { return folder_.has_value(); }

  /// It may yet prove to be damaged.
  bool contains(uint64_t key) const;

  /// If it returns false, `record` holds nothing of use.
  bool get(uint64_t key, void* record) const;
  void put(uint64_t key, const void* record);

 private:
  struct Segment {
    fs::path path;
    int64_t records = 0;
    std::shared_ptr<const File> file;  ///< Once it has been needed.
  };

  struct Place {
    size_t segment = 0;
    int64_t slot = 0;
  };

  static std::shared_ptr<const File> opened(Segment& segment);
  std::vector<uint64_t> keys_in(const File& file) const;
  int64_t offset_of(int64_t slot) const;
  uint64_t checksum(uint64_t key, const void* record) const;
  bool take_for_appending(size_t index);
  void find_room();

  std::optional<CacheFolder> folder_;
  int64_t record_bytes_;
  int64_t slots_ = 0;  // In each file.
  uint64_t identity_ = 0;
  mutable std::mutex mutex_;
  mutable std::vector<Segment> segments_;
  std::unordered_multimap<uint64_t, Place> places_;  // A damaged record stays, beside the one that replaces it.
  std::optional<size_t> appending_to_;
  bool can_write_ = true;
};

}  // namespace vit
