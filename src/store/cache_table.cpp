#include "store/cache_table.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "base/error.h"
#include "base/random.h"

namespace vit {
namespace {

constexpr int64_t kWord = sizeof(uint64_t);
/// A full file takes at most this share of the cache, and at most so many records.
constexpr int64_t kFilesInCache = 64;
constexpr int64_t kMostSlots = 16384;

/// The folder drops files in the order of these times.
void mark_used(const fs::path& path) {
  std::error_code error;
  fs::last_write_time(path, fs::file_time_type::clock::now(), error);
}

}  // namespace

CacheTable::CacheTable(std::optional<CacheFolder> folder, uint64_t identity, size_t record_bytes)
    : folder_(std::move(folder)), record_bytes_(static_cast<int64_t>(record_bytes)) {
  if (!folder_) return;
  slots_ = std::clamp<int64_t>(folder_->limit() / kFilesInCache / (record_bytes_ + 2 * kWord), 1, kMostSlots);
  identity_ = mix(mix(hash_bytes(VIT_VERSION, identity), record_bytes), slots_);
  for (const CacheFolder::Entry& entry : folder_->files(fmt::format("{:016x}-", identity_))) {
    try {
      const std::vector<uint64_t> keys = keys_in(File(entry.path, O_RDONLY));
      for (int64_t slot = 0; slot < std::ssize(keys); ++slot) places_.insert({keys[slot], {segments_.size(), slot}});
      segments_.push_back({entry.path, std::ssize(keys)});
    } catch (const Error&) {
      continue;  // Another process has just dropped it.
    }
  }
}

bool CacheTable::contains(uint64_t key) const {
  const std::scoped_lock lock(mutex_);
  return places_.contains(key);
}

bool CacheTable::get(uint64_t key, void* record) const {
  std::vector<std::pair<std::shared_ptr<const File>, int64_t>> copies;
  {
    const std::scoped_lock lock(mutex_);
    for (auto [found, end] = places_.equal_range(key); found != end; ++found)
      copies.emplace_back(opened(segments_[found->second.segment]), offset_of(found->second.slot));
  }
  uint64_t stored = 0;
  const std::array<iovec, 2> parts{{{&stored, kWord}, {record, static_cast<size_t>(record_bytes_)}}};
  return std::ranges::any_of(copies, [&](const auto& copy) {
    const auto& [file, offset] = copy;
    return file && preadv(file->descriptor(), parts.data(), parts.size(), offset) == kWord + record_bytes_ &&
           stored == checksum(key, record);
  });
}

/// Null if another process has dropped it.
std::shared_ptr<const File> CacheTable::opened(Segment& segment) {
  if (segment.file) return segment.file;
  try {
    segment.file = std::make_shared<File>(segment.path, O_RDONLY);
  } catch (const Error&) {
    return nullptr;
  }
  mark_used(segment.path);
  return segment.file;
}

void CacheTable::put(uint64_t key, const void* record) {
  if (!folder_ || key == 0) return;  // Which marks a free slot.
  uint64_t sum = checksum(key, record);
  const std::scoped_lock lock(mutex_);
  if (can_write_ && (!appending_to_ || segments_[*appending_to_].records == slots_)) find_room();
  if (!can_write_ || !appending_to_) return;
  Segment& segment = segments_[*appending_to_];
  const int descriptor = segment.file->descriptor();
  const std::array<iovec, 2> parts{{{&sum, kWord}, {const_cast<void*>(record), static_cast<size_t>(record_bytes_)}}};
  can_write_ = pwritev(descriptor, parts.data(), parts.size(), offset_of(segment.records)) == kWord + record_bytes_ &&
               pwrite(descriptor, &key, kWord, segment.records * kWord) == kWord;
  if (can_write_) places_.insert({key, {*appending_to_, segment.records++}});
}

std::vector<uint64_t> CacheTable::keys_in(const File& file) const {
  const std::string bytes = file.read(0, slots_ * kWord);
  std::vector<uint64_t> keys(slots_);
  std::memcpy(keys.data(), bytes.data(), bytes.size());
  keys.erase(std::ranges::find(keys, 0), keys.end());
  return keys;
}

int64_t CacheTable::offset_of(int64_t slot) const { return slots_ * kWord + slot * (kWord + record_bytes_); }

uint64_t CacheTable::checksum(uint64_t key, const void* record) const {
  return hash_bytes({static_cast<const char*>(record), static_cast<size_t>(record_bytes_)}, mix(identity_, key));
}

bool CacheTable::take_for_appending(size_t index) {
  Segment& segment = segments_[index];
  if (segment.records == slots_) return false;
  auto file = std::make_shared<File>(segment.path, O_RDWR | O_CREAT);
  if (flock(file->descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
  segment.records = std::ssize(keys_in(*file));  // Others may have added some since.
  if (segment.records == slots_) return false;
  segment.file = std::move(file);
  mark_used(segment.path);
  // At its full size from the start, so that others count the room that it will take. The rest is a hole.
  if (ftruncate(segment.file->descriptor(), offset_of(slots_)) != 0) fail("the disk is full");
  appending_to_ = index;
  return true;
}

void CacheTable::find_room() {
  try {
    for (size_t index = 0; index < segments_.size(); ++index) {
      if (segments_[index].records < slots_ && fs::exists(segments_[index].path) && take_for_appending(index)) return;
    }
    // Another process may take a new file before this one has locked it.
    while ((can_write_ = folder_ && folder_->make_room(offset_of(slots_)))) {
      segments_.push_back({folder_->path() / fmt::format("{:016x}-{:08x}{}", identity_, std::random_device()(),
                                                         CacheFolder::kExtension)});
      if (take_for_appending(segments_.size() - 1)) return;
    }
  } catch (const std::exception&) {
    can_write_ = false;
  }
}

}  // namespace vit
