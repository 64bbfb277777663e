#include <atomic>
#include <thread>

#include "base/parallel.h"
#include "base/random.h"
#include "base/resources.h"
#include "base/text.h"
#include "support/support.h"

namespace vit::test {
namespace {

TEST(Text, NaturalOrderCountsNumbers) {
  std::vector<std::string> names{"10", "b2", "2", "b10", "1", "a", "02"};
  std::ranges::sort(names, natural_less);
  EXPECT_THAT(names, ElementsAre("1", "02", "2", "10", "a", "b2", "b10"));
}

TEST(Text, NamesStayText) {
  EXPECT_EQ(printable("a\x1b[2J\xff汽车"), "a\\x1b[2J\\xff汽车");
  EXPECT_EQ(canonical_name("cafe\u0301"), "caf\u00e9");
  EXPECT_EQ(canonical_name("\u200b red apple\u00a0 "), "red apple");
  EXPECT_EQ(canonical_name(" "), " ");
  EXPECT_EQ(csv_field("a,\"b\""), "\"a,\"\"b\"\"\"");
}

TEST(Random, BetaHasTheRightVariance) {
  for (const double alpha : {0.2, 1.0, 4.0}) {
    Random random(1);
    double squares = 0;
    for (int i = 0; i < 20000; ++i) squares += std::pow(random.beta(alpha) - 0.5, 2);
    EXPECT_NEAR(squares / 20000, 1 / (8 * alpha + 4), 0.003) << alpha;
  }
}

TEST(Parallel, RunsEachTaskOnceAndPassesErrorsOn) {
  const ThreadLimit limit(3);
  std::vector<std::atomic<int>> runs(1000);
  parallel_ranges(1000, 7,
                  [&](Range range) { parallel_for(range.count, [&](int64_t i) { ++runs[range.first + i]; }); });
  EXPECT_TRUE(std::ranges::all_of(runs, [](const auto& count) { return count == 1; }));
  EXPECT_EQ(message_of([] { parallel_for(10, [](int64_t) { throw Error("from a task"); }); }), "from a task");
}

TEST(Parallel, ALimitHoldsForItsOwnThreadAndItsWorkers) {
  const ThreadLimit outer(5);
  {
    const ThreadLimit inner(3);
    parallel_for(6, [](int64_t) { EXPECT_EQ(thread_count(), 3); });
    std::jthread([] { EXPECT_EQ(thread_count(), usable_cpus()); }).join();
  }
  EXPECT_EQ(thread_count(), 5);
}

using Files = InTempFolder;

TEST_F(Files, ThreadsFollowTheTightestQuota) {
  put("v2/cpu.max", "max 100000\n");
  put("v2/pod/cpu.max", "250000 100000\n");
  put("v2/pod/job/cpu.max", "800000 100000\n");
  EXPECT_EQ(cgroup_cpu_quota("v2", "/pod/job"), 2.5);
  EXPECT_EQ(cgroup_cpu_quota("v2", "/"), 0);
  put("v1/cpu.cfs_quota_us", "300000\n");
  put("v1/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_cpu_quota("v1", "/docker/abc"), 3);
}

TEST_F(Files, MemoryFollowsTheTightestLimit) {
  put("v2/memory.max", "max\n");
  put("v2/pod/memory.max", "1073741824\n");
  put("v1/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(cgroup_memory_limit("v2", "/pod/job"), 1 << 30);
  EXPECT_EQ(cgroup_memory_limit("v1", "/"), 0);
}

TEST_F(Files, ThreadsFollowOpenMpsVariable) {
  EXPECT_EQ(vit_ok("info --json", "export OMP_NUM_THREADS=1;").json()["threads"], 1);
}

TEST_F(Files, ThreadsFollowTheAffinityMask) {
  EXPECT_EQ(vit_ok("info --json", "taskset -cp 0 $$ >/dev/null;").json()["threads"], 1);
}

TEST_F(Files, AnAbandonedWriteChangesNothing) {
  put("file", "old");
  AtomicFile("file").append("new");
  EXPECT_EQ(read_file("file"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator("."), {}), 1);
}

}  // namespace
}  // namespace vit::test
