// Features that are kept between commands.

#include <fmt/format.h>

#include "store/cache_folder.h"
#include "support/support.h"
#include "support/tensors.h"

namespace vit::test {
namespace {

class KeptFeatures : public InTempFolder {
 protected:
  void SetUp() override {
    InTempFolder::SetUp();
    for (int i = 0; i < 400; ++i) put(fmt::format("photos/{}/{}.png", i % 2, i), striped_png(i % 2 == 1, i));
  }

  static std::string backbone() { return source_file("tests/golden/families/hf_dinov2_registers"); }
  static std::string train(const std::string& more) {
    return fmt::format("train photos --device cpu --pretrained {} {}", backbone(), more);
  }
  static int64_t kept_bytes() { return CacheFolder::from_environment().size(); }

  static void expect_the_same_model(const fs::path& one, const fs::path& other) {
    const StateDict expected = weights_in(one / "final.pt");
    for (const auto& [name, weight] : weights_in(other / "final.pt"))
      EXPECT_TRUE(weight.equal(expected.at(name))) << name;
  }
};

TEST_F(KeptFeatures, MorePhotosAndANewClassGiveTheModelThatNoCacheGives) {
  sleep(3);  // Younger files are not yet remembered by their times, so the second run might add them.
  vit_ok(train("--out first"));
  const int64_t first = kept_bytes();
  vit_ok(train("--out repeated"));
  EXPECT_EQ(kept_bytes(), first) << "it found everything";
  expect_the_same_model("first", "repeated");

  for (int i = 0; i < 20; ++i) put(fmt::format("photos/2/{}.png", i), tinted_png(0, i));
  put("photos/0/0.png", striped_png(false, 999));
  vit_ok(train("--out again"));
  EXPECT_LT(kept_bytes(), first * 5 / 4);
  vit_ok(train("--out uncached --no-cache"));
  expect_the_same_model("again", "uncached");
}

TEST_F(KeptFeatures, RunsAtOnceWithLittleRoomOrDamagedFilesAgree) {
  vit_ok(train("--out uncached --no-cache"));
  EXPECT_EQ(kept_bytes(), 0);
  const Process one(train("--threads 1 --out one"), "VIT_CACHE_MB=1");
  vit_ok(train("--threads 1 --out other"), "VIT_CACHE_MB=1");
  EXPECT_EQ(one.wait().status, 0);
  expect_the_same_model("one", "other");

  vit_ok(train("--out whole"));
  for (const auto& file : CacheFolder::from_environment().files()) {
    std::string bytes = read_file(file.path);
    for (size_t i = 0; i < bytes.size(); i += 7001) bytes[i] ^= 1;
    put(file.path, bytes);
  }
  vit_ok(train("--out damaged"));
  expect_the_same_model("uncached", "damaged");
}

TEST_F(KeptFeatures, EmbeddingUsesThemAndTheCacheCommandClearsThem) {
  const auto embed = [](const std::string& more) {
    vit_ok(fmt::format("embed photos --device cpu --ckpt {} --out rows.npy {}", backbone(), more));
    return read_file("rows.npy");
  };
  const std::string fresh = embed("--no-cache");
  EXPECT_TRUE(embed("") == fresh);
  EXPECT_GT(kept_bytes(), 0);
  EXPECT_TRUE(embed("") == fresh);
  put(CacheFolder::from_environment().path() / "notes.txt", "mine");
  vit_ok("cache --clear");
  EXPECT_EQ(kept_bytes(), 0);
  EXPECT_EQ(read_file(CacheFolder::from_environment().path() / "notes.txt"), "mine");
}

}  // namespace
}  // namespace vit::test
