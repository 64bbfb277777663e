#include "dataset/split.h"

#include "base/random.h"
#include "support/support.h"

namespace vit::test {
namespace {

std::vector<Sample> samples_of(const std::vector<int64_t>& class_sizes) {
  std::vector<Sample> samples;
  for (int64_t c = 0; c < std::ssize(class_sizes); ++c) {
    for (int64_t i = 0; i < class_sizes[c]; ++i) samples.push_back({.stratum = c, .hash = mix(c, i)});
  }
  return samples;
}

std::set<uint64_t> held_out(std::vector<Sample> samples, uint64_t key = 1) {
  std::set<uint64_t> hashes;
  for (const Sample& sample : split_off(samples, 0.1, key)) hashes.insert(sample.hash);
  return hashes;
}

TEST(Splits, AreStratifiedAndLeaveEveryClassInTraining) {
  auto samples = samples_of({200, 50, 4, 1});
  std::vector<int> counts(4);
  for (const Sample& sample : split_off(samples, 0.1, 1)) ++counts[sample.stratum];
  EXPECT_THAT(counts, ElementsAre(20, 5, 1, 0));
  EXPECT_EQ(samples.size(), 229);
}

TEST(Splits, DependOnTheSeedAndNotOnTheOrder) {
  auto samples = samples_of({100, 100});
  const auto before = held_out(samples);
  std::ranges::reverse(samples);
  EXPECT_EQ(held_out(samples), before);
  EXPECT_NE(held_out(samples, 2), before);
}

TEST(Splits, MoveLittleWhenImagesAreAdded) {
  const auto before = held_out(samples_of({500, 500}));
  const auto after = held_out(samples_of({505, 505}));
  EXPECT_GE(std::ranges::count_if(before, [&](uint64_t hash) { return after.contains(hash); }), 96);
}

TEST(Splits, KeepDuplicatesAndGroupsOnOneSide) {
  for (uint64_t key = 0; key < 20; ++key) {
    auto samples = samples_of({120, 120});
    for (size_t i = 0; i < 240; ++i) samples[i].group = i % 120 < 60 ? std::to_string(i % 20) : "";
    for (size_t i = 0; i < 240; i += 3) samples.push_back({.stratum = samples[i].stratum, .hash = samples[i].hash});
    const auto taken = split_off(samples, 0.2, key);
    EXPECT_NEAR(static_cast<double>(taken.size()), 64, 10);
    for (const Sample& held : taken) {
      EXPECT_TRUE(std::ranges::none_of(samples, [&](const Sample& kept) {
        return kept.hash == held.hash || (!held.group.empty() && kept.group == held.group);
      }));
    }
  }
}

}  // namespace
}  // namespace vit::test
