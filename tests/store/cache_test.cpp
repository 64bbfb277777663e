#include <numeric>
#include <thread>

#include "store/cache_table.h"
#include "support/support.h"

namespace vit::test {
namespace {

using Record = std::array<uint64_t, 128>;

Record record_for(uint64_t key) {
  Record record{};
  std::ranges::iota(record, key * 1000);
  return record;
}

class Cache : public InTempFolder {
 protected:
  static CacheTable open(uint64_t identity = 1, int64_t limit = 1 << 22) {
    fs::create_directories("kept");
    return {CacheFolder("kept", limit), identity, sizeof(Record)};
  }

  static void fill(CacheTable table, uint64_t first, uint64_t count) {
    for (uint64_t key = first; key < first + count; ++key) table.put(key, record_for(key).data());
  }

  /// Whatever is found must be right.
  static int64_t found(const CacheTable& table, uint64_t first, uint64_t count) {
    int64_t total = 0;
    for (uint64_t key = first; key < first + count; ++key) {
      Record record{};
      if (!table.get(key, record.data())) continue;
      EXPECT_EQ(record, record_for(key));
      ++total;
    }
    return total;
  }
};

TEST_F(Cache, ARecordIsFoundAgainUnderItsOwnIdentityAlone) {
  fill(open(), 1, 200);
  EXPECT_EQ(found(open(), 1, 300), 200);
  EXPECT_EQ(found(open(2), 1, 300), 0);
}

TEST_F(Cache, ADamagedOrCutRecordIsMerelyMissing) {
  fill(open(), 1, 40);
  const fs::path file = CacheFolder("kept", 0).files().at(0).path;
  std::string bytes = read_file(file);
  bytes[5000] ^= 1;
  put(file, bytes);
  EXPECT_EQ(found(open(), 1, 40), 39);
  put(file, bytes.substr(0, 3000));
  EXPECT_EQ(found(open(), 1, 40), 2);
  fill(open(), 1, 40);
  EXPECT_EQ(found(open(), 1, 40), 40);
}

TEST_F(Cache, WritersAtTheSameTimeLoseNothing) {
  std::vector<std::jthread> writers;
  writers.reserve(4);
  for (uint64_t i = 0; i < 4; ++i) writers.emplace_back([i] { fill(open(), 1 + 300 * i, 300); });
  writers.clear();
  EXPECT_EQ(found(open(), 1, 1200), 1200);
}

TEST_F(Cache, ItStaysWithinItsLimitAndDropsWhatWasUsedLongestAgo) {
  constexpr int64_t kLimit = 1 << 20;
  const auto a_moment_later = [] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); };
  for (uint64_t identity = 1; identity <= 3; ++identity) {
    fill(open(identity, kLimit), 1, 450);
    a_moment_later();
  }
  int64_t bytes = 0;
  for (const auto& file : fs::directory_iterator("kept")) bytes += static_cast<int64_t>(file.file_size());
  EXPECT_LE(bytes, kLimit);
  EXPECT_LT(found(open(1, kLimit), 1, 450), 450 / 3) << "there is room for about 1,000";
  EXPECT_EQ(found(open(2, kLimit), 1, 450) + found(open(3, kLimit), 1, 450), 900);
}

TEST_F(Cache, ASetThatIsLargerThanTheCacheKeepsItsStart) {
  fill(open(1, 1 << 20), 1, 3000);
  EXPECT_EQ(found(open(1, 1 << 20), 1, 900), 900);
}

TEST_F(Cache, ItsFolderIsPrivateOrNotUsed) {
  const fs::path folder = CacheFolder::from_environment().path();
  ASSERT_TRUE(CacheFolder::open({}));
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  fs::permissions(folder, fs::perms::others_read, fs::perm_options::add);
  EXPECT_FALSE(CacheFolder::open({}));
}

}  // namespace
}  // namespace vit::test
