// Each family, from an image file to its output, against its own library on random weights.

#include "predict/predictor.h"
#include "store/locate.h"
#include "support/support.h"
#include "support/tensors.h"
#include "train/checkpoint_writer.h"
#include "weights/folder_config.h"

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
  const Array output = (predictor.task().outputs() > 0 ? predictor.rows(pictures) : predictor.features(pictures)).rows;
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

Arrays timm_weights() { return read_tensor_file(families() / "timm_vit/pytorch_model.bin").tensors; }

void expect_weights_of(const std::string& file, const std::string& like) {
  const Arrays expected = ModelFile(families() / like).read_weights(kAuto);
  const Arrays found = ModelFile(file).read_weights(kAuto);
  ASSERT_EQ(found.size(), expected.size());
  for (const auto& [name, weight] : expected) EXPECT_TRUE(found.at(name).bytes() == weight.bytes()) << name;
}

TEST_F(Import, TakesWeightsAsTrainingScriptsWrapThem) {
  for (const auto& [prefix, head] : {std::pair{"_orig_mod.module.", "_orig_mod.module.head."},
                                     {"state_dict/backbone.", "state_dict/backbone.head."},
                                     {"net/model.encoder.", "net/model.classifier."},
                                     {"", "head.1."}}) {
    TensorFile file;
    for (const auto& [name, weight] : timm_weights()) {
      file.tensors[name.starts_with("head.") ? head + name.substr(5) : prefix + name] = weight;
      file.tensors["model_ema/" + name] = weight / 2;
    }
    write_torch_archive("wrapped.pt", file);
    SCOPED_TRACE(prefix);
    expect_weights_of("wrapped.pt", "timm_vit/pytorch_model.bin");
  }
}

TEST_F(Import, TakesTorchvisionsModelWithItsHeadsReplaced) {
  TensorFile file = read_tensor_file(families() / "torchvision.pth");
  for (const std::string kind : {"weight", "bias"})
    file.tensors["heads." + kind] = file.tensors.extract("heads.head." + kind).mapped();
  write_torch_archive("replaced.pt", file);
  expect_weights_of("replaced.pt", "torchvision.pth");
}

TEST_F(Import, DoesNotChooseBetweenTwoModels) {
  TensorFile file;
  add_under(file.tensors, "student.", timm_weights());
  add_under(file.tensors, "teacher.", timm_weights());
  write_torch_archive("two.pt", file);
  EXPECT_THAT(message_of([] { open(fs::absolute("two.pt")); }), HasSubstr("several models (student., teacher.)"));
}

TEST_F(Import, PassesOverTheObjectsThatAScriptSavedBesideItsWeights) {
  expect_weights_of(families() / "script_checkpoint.pth", "timm_vit/pytorch_model.bin");
}

TEST_F(Import, JoinsShards) {
  fs::copy(families() / "hf_vit", "sharded");
  fs::remove("sharded/model.safetensors");
  std::map<std::string, TensorFile> shards;
  nlohmann::json index;
  for (const auto& [name, weight] : read_tensor_file(families() / "hf_vit/model.safetensors").tensors) {
    const std::string shard = name.size() % 2 == 0 ? "even.safetensors" : "odd.safetensors";
    shards[shard].tensors[name] = weight;
    index["weight_map"][name] = shard;
  }
  for (const auto& [name, shard] : shards) write_safetensors("sharded/" + name, shard);
  put("sharded/model.safetensors.index.json", index.dump());
  expect_weights_of(locate_model("sharded", {}), "hf_vit/model.safetensors");
  EXPECT_EQ(open(fs::absolute("sharded")).task().classes().names, open("hf_vit").task().classes().names);
}

void edit(const std::string& file, const char* key, const nlohmann::json& value) {
  auto document = nlohmann::json::parse(read_file(file));
  document[key] = value;
  put(file, document.dump());
}

TEST_F(Import, NeverTakesASoftmaxOverSigmoids) {
  fs::copy(families() / "hf_vit", "tagger");
  edit("tagger/config.json", "problem_type", "multi_label_classification");
  const Predictor tagger = open(fs::absolute("tagger"));
  const std::vector<float> logits(tagger.task().outputs(), 2);
  EXPECT_NEAR(tagger.answer(logits, 1).top[0].probability, 0.8808, 1e-4);
  EXPECT_EQ(tagger.answer(logits, 1).tags.size(), logits.size());
  edit("tagger/config.json", "problem_type", "regression");
  EXPECT_THAT(message_of<UsageError>([] { open(fs::absolute("tagger")).require_head(); }),
              HasSubstr("several numbers"));
  TensorFile file{.tensors = timm_weights()};
  for (const auto* name : {"head.weight", "head.bias"}) file.tensors[name] = file.tensors[name].slice(0, 0, 1);
  write_torch_archive("one.pt", file);
  const std::array output{2.0F};
  EXPECT_NEAR(open(fs::absolute("one.pt"), {"model.num_heads=3"}).answer(output, 1).top[0].probability, 0.8808, 1e-4);
  EXPECT_EQ(open(fs::absolute("one.pt"), {"model.num_heads=3", "data.task=regression"}).answer(output, 1).value, 2);
}

TEST_F(Import, ReadsASizeThatIsAList) {
  fs::copy(families() / "hf_vit", "listed");
  edit("listed/preprocessor_config.json", "size", {24, 24});
  EXPECT_EQ(*open(fs::absolute("listed")).settings().model.image_size, 24);
}

TEST_F(Import, KnowsTheTimmModelWithMoreHeadsThanItsSizeSays) {
  Checkpoint model;
  auto config = Document::parse(read_file(families() / "timm_mean/config.json"));
  config.erase("model_args");
  config["architecture"] = "vit_base_patch16_gap_224";
  read_timm_config(config, model);
  EXPECT_EQ(model.config.settings.model.num_heads, 16);
}

TEST_F(Import, RefusesAPickledObject) {
  EXPECT_THAT(message_of([] { open("whole_module.pt"); }), HasSubstr("torch.nn.modules.linear.Linear"));
}

}  // namespace
}  // namespace vit::test
