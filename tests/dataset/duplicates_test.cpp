#include "image/perceptual_hash.h"

#include "base/random.h"
#include "dataset/reading.h"
#include "dataset/split.h"
#include "image/decode.h"
#include "image/encode.h"
#include "support/support.h"

namespace vit::test {
namespace {

Sample sample_of(const Image& image, int64_t stratum = 0) {
  return {.stratum = stratum, .hash = hash_bytes(png_of(image)), .perceptual_hash = perceptual_hash_of(image)};
}

Image altered(const Image& image) { return decode_image(encode_jpeg(shrunk_to(image, 77), 60)); }

TEST(PerceptualHash, FindsResizedAndRecompressedCopiesAndNothingElse) {
  constexpr int64_t kCount = 300;
  std::vector<PerceptualHash> pictures;
  for (int64_t i = 0; i < 2 * kCount; ++i)
    pictures.push_back(perceptual_hash_of(i < kCount ? scene(i) : altered(scene(i - kCount))));
  const auto first = first_copies(pictures);
  for (int64_t i = 0; i < 2 * kCount; ++i) EXPECT_EQ(first[i], i % kCount) << i;
}

TEST(PerceptualHash, AnotherColourOrAPlainPictureIsNoCopy) {
  const Image grey = scene(1);
  for (int64_t i = 0; i < grey.size(); ++i)
    grey.bytes()[i] = static_cast<uint8_t>(64 + grey.bytes()[i - i % 3 + 2] / 2);
  const Image tinted = grey.clone();
  for (int64_t i = 0; i < grey.size(); i += 3) {  // At the same brightness.
    tinted.bytes()[i] += 39;
    tinted.bytes()[i + 1] -= 20;
  }
  const std::array pictures{perceptual_hash_of(grey), perceptual_hash_of(tinted),
                            perceptual_hash_of(noise_image(400, 400, 1)), perceptual_hash_of(noise_image(400, 400, 2)),
                            perceptual_hash_of(noise_image(1, 1, 1))};
  EXPECT_THAT(first_copies(pictures), ElementsAre(0, 1, 2, 3, 4));
}

TEST(PerceptualHash, TheSplitKeepsNearDuplicatesOnOneSide) {
  std::vector<Sample> samples;
  std::map<uint64_t, int64_t> scene_of;
  for (int64_t i = 0; i < 120; ++i) {
    samples.push_back(sample_of(i < 60 ? scene(i) : altered(scene(i - 60)), i % 2));
    scene_of[samples.back().hash] = i % 60;
  }
  std::map<int64_t, int> held_out;
  for (const Sample& sample : split_off(samples, 0.3, 1)) ++held_out[scene_of[sample.hash]];
  EXPECT_EQ(held_out.size(), 18);
  EXPECT_THAT(held_out, testing::Each(testing::Pair(testing::_, 2)));
}

TEST(PerceptualHash, AFixedCamerasPicturesAreNotCopiesOfEachOther) {
  std::vector<Sample> samples;
  for (int64_t i = 0; i < 50; ++i) {
    const Image frame = scene(1);
    frame.at(i, i)[0] ^= 0x80;
    samples.push_back(sample_of(frame));
  }
  samples.push_back(samples[7]);
  EXPECT_THAT(sets_of_copies(samples), ElementsAre(ElementsAre(7, 50)));
}

}  // namespace
}  // namespace vit::test
