#include "store/cache_folder.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace vit {
namespace {

constexpr int64_t kUsualMegabytes = 4096;
constexpr int64_t kMostMegabytes = int64_t{1} << 40;
/// The cache never takes the last of a disk, which the run needs for its own files.
constexpr int64_t kLeftFree = int64_t{1} << 30;

int64_t limit_in_bytes() {
  const std::string given = environment("VIT_CACHE_MB");
  const auto megabytes = given.empty() ? kUsualMegabytes : parse_integer(given);
  if (!megabytes || *megabytes < 0 || *megabytes > kMostMegabytes)
    fail<UsageError>("VIT_CACHE_MB is `{}`; expected a whole number of megabytes", given);
  return *megabytes << 20;
}

int64_t total(const std::vector<CacheFolder::Entry>& files, int64_t CacheFolder::Entry::* bytes) {
  int64_t sum = 0;
  for (const CacheFolder::Entry& file : files) sum += file.*bytes;
  return sum;
}

/// Features say much about the photos behind them, and another user's could steer a model.
void make_private_folder(const fs::path& path) {
  make_folder(path.parent_path());
  struct stat status{};
  if ((mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) || stat(path.c_str(), &status) != 0)
    fail("cannot create the folder {}: {}", path.string(), std::generic_category().message(errno));
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
    fail("{} is not a folder that is private to this user", path.string());
}

}  // namespace

CacheFolder CacheFolder::from_environment() {
  const fs::path home = path_variable("VIT_CACHE", user_cache_folder() / "vit");
  return {absolute_path(home / "kept-features"), limit_in_bytes()};
}

std::optional<CacheFolder> CacheFolder::open(const Log& log) {
  CacheFolder folder = from_environment();
  if (folder.limit() == 0) return std::nullopt;
  try {
    make_private_folder(folder.path());
  } catch (const Error& error) {
    log.info("No features are kept for next time: {}", error.what());
    return std::nullopt;
  }
  return folder;
}

int64_t CacheFolder::size() const { return total(files(), &Entry::written_bytes); }

bool CacheFolder::make_room(int64_t bytes) const {
  if (rlimit largest{}; getrlimit(RLIMIT_FSIZE, &largest) == 0 && std::cmp_less(largest.rlim_cur, bytes)) return false;
  // The kernel stamps a write by a coarser clock, which may be this far behind.
  constexpr std::chrono::milliseconds kClockTick{10};
  const std::vector<Entry> all = files();
  int64_t excess = total(all, &Entry::reserved_bytes) + bytes - limit_;
  std::error_code error;  // Another process may have been quicker.
  for (const Entry& file : all) {
    if (excess <= 0 || file.used >= opened_ - kClockTick) break;
    fs::remove(file.path, error);
    excess -= file.reserved_bytes;
  }
  const fs::space_info disk = fs::space(path_, error);
  return excess <= 0 && !error && std::cmp_greater(disk.available, bytes + kLeftFree);
}

void CacheFolder::clear() const {
  for (const Entry& file : files()) fs::remove(file.path);
}

std::vector<CacheFolder::Entry> CacheFolder::files(std::string_view prefix) const {
  std::vector<Entry> found;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_, error)) {
    if (entry.path().extension() != kExtension || !entry.path().filename().native().starts_with(prefix)) continue;
    if (struct stat status{}; stat(entry.path().c_str(), &status) == 0)
      found.push_back({entry.last_write_time(error), entry.path(), status.st_size, status.st_blocks * S_BLKSIZE});
  }
  std::ranges::sort(found, {}, &Entry::used);
  return found;
}

}  // namespace vit
