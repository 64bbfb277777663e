// Exports as vit reads them back. tests/interop holds them to ONNX Runtime, and the benchmarks to timm and
// transformers.

#include <fmt/format.h>

#include "support/support.h"
#include "train/checkpoint_writer.h"
#include "vit/classifier.h"

namespace vit::test {
namespace {

class Exports : public InTempFolder {
 protected:
  static Classifier open(const std::string& model) {
    return Classifier({.model = model, .runtime = {.precision = "fp32"}});
  }

  static void expect_same_answers(const Classifier& original, const std::string& exported) {
    const std::string photo = source_file("tests/golden/families/photo.png");
    const Prediction expected = original.predict(photo, 9);
    const Prediction actual = open(exported).predict(photo, 9);
    ASSERT_EQ(actual.top.size(), expected.top.size());
    for (size_t i = 0; i < actual.top.size(); ++i) {
      EXPECT_EQ(actual.top[i].label, expected.top[i].label) << exported;
      EXPECT_NEAR(actual.top[i].probability, expected.top[i].probability, 1e-5) << exported;
    }
  }

  static std::string trained(const std::string& settings) {
    put_class_folders("private-photos", 6);
    put("tiny.yaml", kTinyConfig);
    const std::string file =
        vit_ok("train private-photos --config tiny.yaml --epochs 1 --json " + settings).json()["checkpoint"];
    Checkpoint checkpoint = load_checkpoint(file);
    checkpoint.calibration.temperature = 1.7;
    save_checkpoint(file, checkpoint);
    return file;
  }
};

TEST_F(Exports, EveryFamilyLoadsBackWithTheSameAnswers) {
  int exported = 0;
  for (const fs::path& folder : fs::directory_iterator(source_file("tests/golden/families"))) {
    if (!fs::is_directory(folder) || open(folder).classes().empty()) continue;
    const Classifier original = open(folder);
    for (const auto& [path, format] : {std::pair{"one.safetensors", ExportFormat::safetensors},
                                       {"timm", ExportFormat::safetensors},
                                       {"hf", ExportFormat::hf}}) {
      SCOPED_TRACE(folder);
      if (message_of<UsageError>([&] { original.export_to(path, format); }).contains("cannot express")) continue;
      expect_same_answers(original, path);
      ++exported;
    }
  }
  EXPECT_GE(exported, 24);
}

TEST_F(Exports, KeepTheTemperatureAndTheEpsilonButNoPaths) {
  const Classifier original =
      open(trained("--set model.layer_norm_eps=1e-3 --set model.layer_scale=0.5 --set model.qkv_bias=false"));
  original.export_to("one.safetensors", ExportFormat::safetensors);
  original.export_to("hf", ExportFormat::hf);
  original.export_to("one.onnx", ExportFormat::onnx);
  expect_same_answers(original, "one.safetensors");
  expect_same_answers(original, "hf");
  EXPECT_EQ(open("hf").feature_count(), original.feature_count());
  for (const auto* file : {"one.safetensors", "one.onnx", "hf/config.json", "hf/model.safetensors"})
    EXPECT_THAT(read_file(file), Not(HasSubstr("private-photos")));
}

TEST_F(Exports, ACompactModelKeepsAllThatPredictingNeeds) {
  const std::string file = trained("--set model.embed_dim=128 --set model.depth=4 --set preprocess.resize=pad");
  EXPECT_FALSE(load_checkpoint(file).int8.empty());
  const auto confidence = [](const std::string& model) {
    return vit_ok("predict private-photos/red/0.png --json --ckpt " + model).json()["confidence"].get<double>();
  };
  for (const auto& [precision, share_of_size] : {std::pair{"fp32", 1.02}, {"auto", 0.55}, {"int8", 0.36}}) {
    vit_ok(fmt::format("export --format compact --precision {0} --out {0}.vit", precision));
    const std::string model = fmt::format("{}.vit", precision);
    EXPECT_LT(static_cast<double>(fs::file_size(model)), share_of_size * static_cast<double>(fs::file_size(file)));
    EXPECT_THAT(read_file(model), Not(HasSubstr("private-photos")));
    EXPECT_NEAR(confidence(model), confidence(file), 0.02) << precision;
  }
  expect_same_answers(open(file), "fp32.vit");
  EXPECT_EQ(vit_ok("info --json --ckpt int8.vit").json()["precision"], "int8");
}

TEST_F(Exports, AnInt8ModelServesWhereverAnotherDoes) {
  trained("");
  vit_ok("export --format compact --precision int8 --out model.vit");
  vit_ok("export --ckpt model.vit --format hf --out hf");
  expect_same_answers(open("model.vit"), "hf");
  vit_ok("predict private-photos/red --ckpt model.vit --explain heat");
  vit_ok("train private-photos --pretrained model.vit");
  EXPECT_THAT(vit("export --format hf --precision int8 --out other").err, HasSubstr("compact and onnx do"));

  const TensorFile compact = read_tensor_file(fs::path("model.vit"));
  vit_ok("export --ckpt model.vit --format safetensors --out timm.safetensors");
  TensorFile foreign = read_tensor_file(fs::path("timm.safetensors"));
  foreign.tensors["blocks.0.mlp.fc1.weight"] = compact.tensors.at("state_dict/blocks.0.mlp.fc1.weight");
  write_safetensors("foreign.safetensors", foreign);
  EXPECT_THAT(message_of([] { open("foreign.safetensors"); }), HasSubstr("another program has made its weights int8"));

  TensorFile damaged = compact;
  damaged.tensors.erase("int8/blocks.0.mlp.fc1.weight/steps");
  write_safetensors("damaged.vit", damaged);
  EXPECT_THAT(message_of([] { open("damaged.vit"); }), HasSubstr("damaged.vit: "));
}

TEST_F(Exports, WhatAFormatCannotExpressIsNamedWithOneThatCan) {
  const auto refusal = [](const std::string& settings, const char* format) {
    const Outcome outcome = vit(fmt::format("export --ckpt {} --format {} --out out", trained(settings), format));
    EXPECT_EQ(outcome.status, 2);
    return outcome.err;
  };
  EXPECT_THAT(refusal("--set model.stem=conv", "hf"), HasSubstr("model.stem: \"conv\"; --format onnx can"));
  EXPECT_THAT(refusal("--set preprocess.resize=pad", "hf"), HasSubstr("\"pad\"; --format onnx or safetensors can"));
  EXPECT_THAT(refusal("--set model.pool=class_mean", "safetensors"), HasSubstr("--format onnx or hf can"));
  EXPECT_FALSE(fs::exists("out"));
}

TEST_F(Exports, NeverReplaceAnotherModel) {
  const std::string file = trained("");
  put("theirs/config.json", "{}");
  put("theirs.onnx", "a model");
  fs::copy(source_file("tests/golden/families/hf_vit/model.safetensors"), "theirs.safetensors");
  vit_ok("export --format hf --out changed");
  fs::copy("theirs.safetensors", "changed/model.safetensors", fs::copy_options::overwrite_existing);
  for (const std::string& rest :
       {std::string("hf --out theirs"), std::string("hf --out changed"), std::string("onnx --out theirs.onnx"),
        std::string("safetensors --out theirs.safetensors"), std::string("compact --out theirs.safetensors"),
        "compact --out " + file, "onnx --out " + file, "safetensors --out " + file})
    EXPECT_EQ(vit("export --format " + rest).status, 2) << rest;
  EXPECT_EQ(read_file("theirs/config.json"), "{}");
  vit_ok("info");
}

}  // namespace
}  // namespace vit::test
