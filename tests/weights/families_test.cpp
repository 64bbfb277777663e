// Each family, from an image file to its output, against its own library on random weights.

#include "predict/predictor.h"
#include "store/locate.h"
#include "support/support.h"
#include "support/tensors.h"
#include "train/checkpoint_writer.h"

namespace vit::test {
namespace {

const fs::path& families() {
  static const fs::path folder = source_file("tests/golden/families");
  return folder;
}

Predictor open(const std::string& name, const std::vector<std::string>& overrides = {}) {
  const Config asked = read_config({"", overrides});
  const ModelFile file(locate_model(families() / name, {}));
  return {file, file.read(asked, {}), asked, {}, {}};
}

class Family : public testing::TestWithParam<const char*> {};

TEST_P(Family, GivesWhatItsLibraryGives) {
  const std::string name = GetParam();
  std::vector<std::string> overrides;
  if (name.ends_with(".pth")) overrides = {"model.num_heads=3"};
  if (name == "tutorial.pth") overrides.emplace_back("model.activation=relu");
  const Predictor predictor = open(name, overrides);
  std::vector<Sample> photo{{{families() / "photo.png"}}};
  const Pictures pictures = predictor.reading(photo);
  const Array output =
      (predictor.task().outputs() > 0 ? predictor.outputs(pictures) : predictor.features(pictures)).rows;
  // transformers resizes with ATen, which differs from Pillow by one level in a few pixels.
  EXPECT_TRUE(close(tensor_of(output), tensor_of(read_tensor_file(families() / "outputs.pt").tensors.at(name)), 2e-3));
}

INSTANTIATE_TEST_SUITE_P(All, Family,
                         testing::Values("hf_vit", "hf_vit_larger", "hf_deit", "hf_dinov2", "hf_dinov2_registers",
                                         "timm_vit", "timm_mean", "timm_distilled", "timm_deit3", "timm_registers",
                                         "torchvision.pth", "tutorial.pth"));

using Import = InTempFolder;

TEST_F(Import, KeepsEachFamilysEpsilon) {
  EXPECT_EQ(open("hf_vit").settings().model.layer_norm_eps, 1e-12);
  EXPECT_EQ(open("hf_dinov2").settings().model.layer_norm_eps, 1e-6);
}

TEST_F(Import, AsksForWhatABareFileDoesNotSay) {
  EXPECT_THAT(message_of<UsageError>([] { open("tutorial.pth"); }), HasSubstr("model.num_heads"));
  EXPECT_THAT(message_of<UsageError>([] { open("tutorial.pth", {"model.num_heads=3"}); }),
              HasSubstr("model.activation"));
}

TEST_F(Import, RefusesASettingThatContradictsTheWeights) {
  EXPECT_THAT(message_of<UsageError>([] { open("hf_vit", {"model.depth=3"}); }), HasSubstr("model.depth is 3"));
  EXPECT_THAT(message_of<UsageError>([] { open("hf_vit", {"model.image_size=18"}); }), HasSubstr("does not divide"));
}

TEST_F(Import, RefusesOtherFamiliesByName) {
  fs::copy(families() / "hf_vit", "other");
  for (const auto& [config, name] : {std::pair{R"({"model_type": "swin"})", "`swin`"},
                                     std::pair{R"({"architecture": "vit_base_patch16_clip_224"})", "clip_224"}}) {
    put("other/config.json", config);
    EXPECT_THAT(message_of([] { open(fs::absolute("other")); }), HasSubstr(name));
  }
}

TEST_F(Import, ListsMissingAndSurplusTensorsTogether) {
  TensorFile file = read_tensor_file(families() / "timm_vit/pytorch_model.bin");
  file.tensors["norm_pre.weight"] = file.tensors.extract("norm.bias").mapped();
  write_torch_archive("odd.pt", file);
  EXPECT_THAT(message_of([] { open(fs::absolute("odd.pt"), {"model.num_heads=3"}); }),
              HasSubstr("missing: norm.bias; surplus: norm_pre.weight"));
}

TEST_F(Import, RefusesAPickledObject) {
  EXPECT_THAT(message_of([] { open("whole_module.pt"); }), HasSubstr("torch.nn.modules.linear.Linear"));
}

}  // namespace
}  // namespace vit::test
