#include "image/decode.h"

#include <fmt/format.h>

#include "support/support.h"

namespace vit::test {
namespace {

using namespace std::string_literals;

std::vector<int> values(const Image& image) { return {image.bytes().begin(), image.bytes().end()}; }

TEST(Decode, TransparencyLiesOnWhite) {
  const Image image = Image::make(2, 1, 4);
  std::ranges::copy(std::vector<uint8_t>{9, 99, 200, 0, 0, 0, 0, 128}, image.pixels.get());
  EXPECT_THAT(values(decode_image(png_of(image))), ElementsAre(255, 255, 255, 127, 127, 127));
}

TEST(Decode, SixteenBitsAreScaled) {
  EXPECT_THAT(values(decode_image("P5 # two pixels\n2 1 1023\n\x03\xff\x02\x00"s)),
              ElementsAre(255, 255, 255, 128, 128, 128));
}

TEST(Decode, StrayBytesInAJpegLoseNothing) {
  const std::string clean = jpeg_of(noise_image(40, 30, 1));
  std::string stray = clean + "trailing";
  stray.insert(stray.find("\xff\xdb"), "\1\2\3");
  EXPECT_EQ(values(decode_image(stray)), values(decode_image(clean)));
}

TEST(Decode, ALargeJpegShrinksToNoLessThanTwiceTheTarget) {
  const std::string bytes = jpeg_of(noise_image(640, 480, 1));
  for (const auto& [wanted, height] : {std::pair{0, 480}, {121, 480}, {120, 240}, {60, 120}, {5, 60}}) {
    EXPECT_EQ(decode_image(bytes, wanted).height, height) << wanted;
  }
}

TEST(Decode, AHugeHeaderIsRefusedBeforeAnyPixels) {
  std::string jpeg = jpeg_of(noise_image(8, 8, 1));
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xf0\x00\xf0\x00"s);
  for (const std::string& bytes : {jpeg, "P6 60000 60000 255 "s, "GIF89a\xff\xff\xff\xff\0\0\0,"s}) {
    EXPECT_THAT(message_of([&] { decode_image(bytes); }), HasSubstr("beyond the limit"));
  }
}

/// tests/golden/make_images.py wrote one picture in every format and orientation.
class Samples : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (message_of([] { decode_image(sample(1)); }).starts_with("this build has no")) GTEST_SKIP();
  }
  static std::string sample(int orientation) {
    return read_file(source_file(fmt::format("tests/golden/images/{}.{}", orientation, GetParam())));
  }
};

TEST_P(Samples, ComeOutUprightInEveryOrientation) {
  const Image upright = decode_image(read_file(source_file("tests/golden/images/1.png")));
  const bool has_orientation = GetParam() != "bmp"s && GetParam() != "gif"s && GetParam() != "ppm"s;
  for (int orientation = 1; orientation <= (has_orientation ? 8 : 1); ++orientation) {
    const Image image = decode_image(sample(orientation));
    ASSERT_EQ(std::pair(image.width, image.height), std::pair(upright.width, upright.height)) << orientation;
    for (const auto& [x, y] : {std::pair{8, 8}, {88, 8}, {8, 56}, {88, 56}}) {  // Four flat corners of four colours.
      for (int c = 0; c < 3; ++c) EXPECT_NEAR(image.at(x, y)[c], upright.at(x, y)[c], 8) << orientation;
    }
  }
}

TEST_P(Samples, AreNeverHalfDecoded) {
  const std::string whole = sample(1);
  const auto expected = values(decode_image(whole));
  int refused = 0;
  for (size_t length = 0; length < whole.size(); length += 1 + whole.size() / 100) {
    try {
      EXPECT_TRUE(values(decode_image(whole.substr(0, length))) == expected) << length << " of " << whole.size();
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 40);
}

INSTANTIATE_TEST_SUITE_P(Formats, Samples,
                         testing::Values("jpg", "png", "webp", "tiff", "avif", "heic", "bmp", "gif", "ppm"));

}  // namespace
}  // namespace vit::test
