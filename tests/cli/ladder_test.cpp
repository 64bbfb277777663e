// How the default recipe chooses its image size and depth.

#include <fmt/format.h>

#include <numbers>

#include "base/random.h"
#include "support/support.h"

namespace vit::test {
namespace {

/// Noise, with a faint grating of that many pixels to a period, level or upright.
std::string grating_png(bool level, double period, uint64_t seed) {
  constexpr int64_t kSide = 64;
  Random random(seed);
  Image image = noise_image(kSide, kSide, seed);
  const double phase = random.uniform();
  for (int64_t i = 0; i < image.size(); ++i) {
    const int64_t place = level ? i / 3 / kSide : i / 3 % kSide;
    const double wave = std::sin(2 * std::numbers::pi * (static_cast<double>(place) / period + phase));
    image.bytes()[i] = static_cast<uint8_t>(64 + (image.bytes()[i] >> 1) + 12 * wave);
  }
  return png_of(image);
}

/// Its backbone has patches of 4 px, so the sizes are 32, 44 and 64.
class Ladder : public InTempFolder {
 protected:
  static void make_backbone(const std::string& more) {
    put("backbone.yaml", "model: {image_size: 64, patch_size: 4, embed_dim: 16, depth: 4, num_heads: 1, pool: mean}");
    vit_ok("train photos --device cpu --precision fp32 --config backbone.yaml --out backbone " + more);
  }

  static nlohmann::json model_with(const std::string& flags) {
    vit_ok("train photos --device cpu --precision fp32 --pretrained backbone " + flags);
    return vit_ok("info --json").json()["model"];
  }
};

TEST_F(Ladder, AnEasySetGetsTheSmallestSize) {
  put_class_folders("photos", 110);
  make_backbone("--epochs 0");
  EXPECT_EQ(model_with("")["image_size"], 32);
  EXPECT_EQ(model_with("--set model.image_size=48")["image_size"], 48);
}

TEST_F(Ladder, FineDetailGetsItsPixels) {
  for (int i = 0; i < 400; ++i)
    put(fmt::format("photos/{}/{}.png", i % 2, i), grating_png(i % 2 == 1, 2.2 + 0.005 * i, i));
  make_backbone("--epochs 10 --lr 0.003 --set model.depth=1");
  EXPECT_EQ(model_with("")["image_size"], 64);
}

TEST_F(Ladder, ManyClassesThatAreConfusedGetTheirPixelsWithNoTrial) {
  for (int i = 0; i < 400; ++i) put(fmt::format("photos/{}/{}.png", i % 25, i), grating_png(true, 8, i));
  make_backbone("--epochs 0");
  EXPECT_THAT(vit_ok("train photos --pretrained backbone --epochs 0 --verbose").err,
              Not(HasSubstr("would change the error")));
  EXPECT_EQ(vit_ok("info --json").json()["model"]["image_size"], 64);
}

TEST_F(Ladder, ALatencyThatNothingKeepsIsRefusedAndOneThatAllKeepChangesNothing) {
  put_class_folders("photos", 110);
  make_backbone("--epochs 0");
  const Outcome refused = vit("train photos --pretrained backbone --max-latency 0.0001ms --out run");
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("no model predicts within 0.0001 ms here: with 1 blocks at 16 px"));
  EXPECT_THAT(vit("train photos --max-latency 4").err, HasSubstr("with its unit"));
  EXPECT_EQ(model_with("--max-latency 10s --out run"), model_with("")) << "the refused run left its folder free";
}

TEST_F(Ladder, AModelOfFewerBlocksIsAPlainOne) {
  put_class_folders("photos", 20);
  make_backbone("--epochs 0");
  EXPECT_EQ(model_with("--set model.depth=2")["depth"], 2);
  EXPECT_EQ(vit_ok("eval --json").json()["accuracy"], 1.0);
  for (const auto* format : {"onnx", "safetensors"}) vit_ok(fmt::format("export --format {0} --out model.{0}", format));
}

}  // namespace
}  // namespace vit::test
