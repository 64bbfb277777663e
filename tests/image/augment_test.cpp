#include "image/augment.h"

#include <numeric>

#include "image/decode.h"
#include "image/photometric.h"
#include "image/preprocess.h"
#include "image/resize.h"
#include "support/support.h"

namespace vit::test {
namespace {

std::vector<uint8_t> values(const Image& image) { return {image.bytes().begin(), image.bytes().end()}; }

Image image_of(int64_t width, int64_t channels, const std::vector<uint8_t>& bytes) {
  const Image image = Image::make(width, std::ssize(bytes) / width / channels, channels);
  std::ranges::copy(bytes, image.pixels.get());
  return image;
}

Image flat(int64_t width, int64_t height, uint8_t value) {
  return image_of(width, 3, std::vector<uint8_t>(width * height * 3, value));
}

TEST(Augment, EachPartChangesTheViewAndNeverTheSource) {
  for (const int64_t channels : {1, 3}) {
    const Image source = noise_image(24, 24, 1, channels);
    const auto original = values(source);
    for (const AugmentSettings& settings : std::vector<AugmentSettings>{{.crop_scale = 0.3},
                                                                        {.crop_padding = 30},
                                                                        {.flip = 1},
                                                                        {.color_jitter = 0.5},
                                                                        {.trivial = true},
                                                                        {.erase = 1}}) {
      int changed = 0;
      for (uint64_t key = 0; key < 100; ++key) {
        const auto view = values(augment(source, 24, Interpolation::bilinear, settings, Random(key)));
        ASSERT_EQ(view, values(augment(source, 24, Interpolation::bilinear, settings, Random(key))));
        ASSERT_EQ(view.size(), original.size());
        changed += view != original ? 1 : 0;
      }
      EXPECT_GT(changed, 60);
    }
    EXPECT_EQ(values(source), original);
    EXPECT_EQ(values(augment(source, 24, Interpolation::bilinear, {}, Random(1))), original);
  }
}

TEST(Augment, FadesToFlipsAloneOverTheLastEpochs) {
  const AugmentSettings full{0.5, 8, 0.5, 0.4, true, 0.2, 1, 1, 4};
  EXPECT_TRUE(faded(full, 4) == full);
  EXPECT_TRUE((faded(full, 2) == AugmentSettings{0.75, 4, 0.5, 0.2, true, 0.1, 1, 1, 4}));
  const auto view = [](const AugmentSettings& settings) {
    return values(augment(noise_image(32, 32, 1), 32, Interpolation::bilinear, settings, Random(1)));
  };
  AugmentSettings last = faded(full, 1e-4);
  EXPECT_EQ(std::exchange(last.flip, 1), 0.5);
  EXPECT_THAT(view(last), testing::Pointwise(testing::DoubleNear(1), view({.flip = 1})));
  EXPECT_EQ(Mix(last, 32, Random(1)).share(), 1);
}

TEST(Augment, AMixedImageHoldsTheShareThatItsTargetSays) {
  for (const AugmentSettings& settings : {AugmentSettings{.mixup = 0.8}, AugmentSettings{.cutmix = 1}}) {
    for (uint64_t key = 0; key < 30; ++key) {
      const Image white = flat(32, 32, 255);
      const Image black = flat(32, 32, 0);
      const Mix mix(settings, 32, Random(key));
      mix.apply(white, black);
      const auto brightness = [](const Image& image) {
        return std::accumulate(image.bytes().begin(), image.bytes().end(), 0.0) / (255 * 32 * 32 * 3);
      };
      EXPECT_NEAR(brightness(white), mix.share(), 0.003);
      EXPECT_NEAR(brightness(black), 1 - mix.share(), 0.003);
    }
  }
}

TEST(Photometric, OperationsHaveTheirUsualMeanings) {
  const auto after = [](const std::function<void(const Image&)>& operation) {
    const Image image = image_of(4, 1, {50, 100, 150, 200});
    operation(image);
    return values(image);
  };
  EXPECT_THAT(after([](const Image& image) { adjust_brightness(image, 1.5); }), ElementsAre(75, 150, 225, 255));
  EXPECT_THAT(after([](const Image& image) { adjust_contrast(image, 2); }), ElementsAre(0, 75, 175, 255));
  EXPECT_THAT(after([](const Image& image) { posterize(image, 2); }), ElementsAre(0, 64, 128, 192));
  EXPECT_THAT(after([](const Image& image) { solarize(image, 150); }), ElementsAre(50, 100, 105, 55));
  EXPECT_THAT(after(autocontrast), ElementsAre(0, 85, 170, 255));
  const Image red = image_of(1, 3, {255, 0, 0});
  adjust_saturation(red, 0);
  EXPECT_THAT(values(red), ElementsAre(76, 76, 76));
}

TEST(Preprocess, EveryShapeBecomesTheModelsSquare) {
  for (const Resize mode : {Resize::squash, Resize::crop, Resize::pad}) {
    const Preprocessor preprocessor({.image_size = 32}, {.resize = mode, .crop_fraction = 0.875});
    for (const auto& [width, height] : {std::pair{1, 1}, {5000, 1}, {1, 5000}, {33, 70}}) {
      const Image image = preprocessor.from_rgb(flat(width, height, 9));
      EXPECT_EQ(std::tuple(image.width, image.height, image.channels), std::tuple(32, 32, 3));
      const Image source = preprocessor.for_augmentation({.crop_scale = 0.2}).from_rgb(flat(width, height, 9));
      EXPECT_EQ(augment(source, 32, Interpolation::bicubic, {.crop_scale = 0.2}, Random(1)).size(), 32 * 32 * 3);
    }
  }
}

TEST(Preprocess, AJpegAtReducedScaleKeepsItsProportions) {
  // An eighth of either side is a whole number and an eighth, which libjpeg rounds up.
  const std::string upright = jpeg_of(resize(noise_image(12, 9, 1), {0, 0, 12, 9}, 801, 521, Interpolation::bicubic));
  const std::string quarter_turn(
      "\xff\xe1\0\x22"
      "Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0",
      36);
  const std::string turned = std::string(upright).insert(2, quarter_turn);
  ASSERT_EQ(decode_image(turned, 32).width, 65);
  for (const std::string& bytes : {upright, turned}) {
    for (const Resize mode : {Resize::squash, Resize::crop, Resize::pad}) {
      const Preprocessor preprocessor({.image_size = 32}, {.resize = mode});
      EXPECT_THAT(values(preprocessor.from_rgb(decode_image(bytes, 32))),
                  testing::Pointwise(testing::DoubleNear(4), values(preprocessor.from_rgb(decode_image(bytes)))));
    }
  }
}

TEST(Preprocess, ASmallModelSeesAnOrdinaryJpegDecodedInFull) {
  const std::string bytes = jpeg_of(noise_image(640, 480, 1));
  const Preprocessor preprocessor({.image_size = 32}, {});
  EXPECT_EQ(values(preprocessor.from_encoded(bytes)), values(preprocessor.from_rgb(decode_image(bytes))));
}

TEST(Preprocess, PaddingKeepsTheWholePictureOnTheMeanColour) {
  const Image image = Preprocessor({.image_size = 8}, {.resize = Resize::pad}).from_rgb(flat(40, 10, 9));
  std::vector<int> column;
  for (int64_t y = 0; y < 8; ++y) column.push_back(*image.at(0, y));
  EXPECT_THAT(column, ElementsAre(128, 128, 128, 9, 9, 128, 128, 128));
}

TEST(PatchDropout, KeepsDistinctPatchesMostlyOfOneRegionAndReachesThemAll) {
  std::set<int64_t> ever;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const auto patches = patches_of_a_region(20, 20, 100, Random(seed));
    const std::set kept(patches.begin(), patches.end());
    EXPECT_EQ(kept.size(), 100);
    // At random, a quarter would have their right-hand neighbour.
    EXPECT_GT(std::ranges::count_if(patches, [&](int64_t patch) { return kept.contains(patch + 1); }), 40);
    ever.insert(patches.begin(), patches.end());
  }
  EXPECT_EQ(ever.size(), 400);
}

}  // namespace
}  // namespace vit::test
