#include "checkpoint/foreign_config.h"

#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "checkpoint/foreign_writer.h"

namespace vit {
namespace {

/// Unordered, since id2label can have 21,000 keys.
using Document = nlohmann::json;

template <class Work>
auto with_text(const std::string& name, const std::string& text, const Work& work) {
  return naming(name, [&] {
    try {
      return work(Document::parse(text));
    } catch (const Document::exception& error) {
      throw Error(error.what());
    } catch (const UsageError& error) {
      throw Error(error.what());
    }
  });
}

template <class Work>
auto with_document(const fs::path& path, const Work& work) {
  return with_text(path, read_file(path), work);
}

void read_own_section(const Document& document, Checkpoint& model) {
  for (const auto& [key, value] : document.value(kOwnSection, Document::object_t()))
    model.config.set(key, Json(value), kOwnSection);
}

bool is_timm(const Document& config) { return config.contains("architecture"); }

/// timm does not record the head count; it follows from a name such as vit_small_patch14_reg4_dinov2.
int64_t timm_heads(const std::string& architecture) {
  static const std::map<std::string, int64_t> kHeads{{"tiny", 3},  {"xsmall", 4}, {"wee", 4},     {"little", 5},
                                                     {"small", 6}, {"medium", 8}, {"mediumd", 8}, {"betwixt", 10},
                                                     {"base", 12}, {"large", 16}, {"huge", 16}};
  const auto words = split(architecture, '_');
  const auto is_plain = [](const std::string& word) {
    return parse_integer(word) || word.starts_with("patch") || word.starts_with("reg") || word == "gap" ||
           word == "dinov2" || word == "distilled" || word == "miil";
  };
  if (words.size() < 3 || !std::set<std::string>{"vit", "deit", "deit3"}.contains(words[0]) ||
      !kHeads.contains(words[1]) || !std::all_of(words.begin() + 2, words.end(), is_plain)) {
    fail("timm's `{}` is not supported; of timm's models, only the plain ViTs, DeiTs and DINOv2 are", architecture);
  }
  return kHeads.at(words[1]);
}

std::string transformers_family(const Document& config) {
  std::string family = config.value("model_type", "");
  if (!std::set<std::string>{"vit", "deit", "dinov2", "dinov2_with_registers"}.contains(family)) {
    fail("the model family `{}` is not supported; vit, deit, dinov2 and dinov2_with_registers are", family);
  }
  if (config.value("use_swiglu_ffn", false)) fail("DINOv2 with a SwiGLU MLP is not supported");
  return family;
}

void read_timm(const Document& document, Checkpoint& model) {
  const auto set = [&](const char* key, const Document& value) { model.config.set(key, Json(value), "timm"); };
  const Document arguments = document.value("model_args", Document::object());
  // These show in the tensors, are read below, or matter only in training.
  static const std::set<std::string> kKnown{
      "img_size",    "patch_size",  "in_chans",       "embed_dim",        "depth",    "num_heads",   "mlp_ratio",
      "qkv_bias",    "init_values", "class_token",    "reg_tokens",       "fc_norm",  "global_pool", "no_embed_class",
      "num_classes", "drop_rate",   "drop_path_rate", "dynamic_img_size", "act_layer"};
  for (const auto& argument : arguments.items()) {
    if (!kKnown.contains(argument.key())) fail("timm's option `{}` is not supported", argument.key());
  }
  set("model.num_heads", arguments.value("num_heads", timm_heads(document.at("architecture"))));
  set("model.layer_norm_eps", 1e-6);
  set("model.activation", arguments.value("act_layer", "gelu"));
  const std::string pool = arguments.value("global_pool", document.value("global_pool", "token"));
  if (pool != "token" && pool != "avg") fail("timm's pooling `{}` is not supported", pool);
  if (pool == "avg" || arguments.contains("global_pool")) set("model.pool", pool == "avg" ? "mean" : "class");

  const Document& input = document.contains("pretrained_cfg") ? document["pretrained_cfg"] : document;
  if (input.at("input_size").at(1) != input.at("input_size").at(2)) fail("only square inputs are supported");
  set("model.image_size", input["input_size"][1]);
  const std::string mode = input.value("crop_mode", "center");
  const auto* known = std::ranges::find(kTimmCropModes, mode);
  if (known == kTimmCropModes.end()) fail("timm's crop mode `{}` is not supported", mode);
  set("preprocess.resize", std::array{"squash", "crop", "pad"}.at(known - kTimmCropModes.begin()));
  set("preprocess.crop_fraction", input.value("crop_pct", 0.875));
  set("preprocess.crop_rounding", "even");
  set("preprocess.interpolation", input.value("interpolation", "bicubic"));
  set("preprocess.mean", input.at("mean"));
  set("preprocess.std", input.at("std"));
  if (document.contains("label_names") && document["label_names"].is_array()) {
    for (const Document& name : document["label_names"])
      model.classes.names.push_back(canonical_name(name.get<std::string>()));
  }
}

/// A size is a number, {"height", "width"} or {"shortest_edge"}.
int64_t side_of(const Document& size) {
  if (!size.is_object()) return size;
  if (size.contains("shortest_edge") && !size["shortest_edge"].is_null()) return size["shortest_edge"];
  if (size.at("height") != size.at("width")) fail("only square inputs are supported");
  return size["height"];
}

/// Missing fields take the defaults of the family's image processor.
void read_preprocessor(Document document, const std::string& family, Config& config) {
  const auto set = [&](const char* key, const Document& value) { config.set(key, Json(value), "transformers"); };
  std::erase_if(document.get_ref<Document::object_t&>(), [](const auto& item) { return item.second.is_null(); });
  const std::string type = document.value("image_processor_type", document.value("feature_extractor_type", family));
  const bool plain = lowercase(type).starts_with("vit");
  const bool deit = lowercase(type).starts_with("deit");
  const bool dino = !plain && !deit;

  const Document size = document.value("size", Document(plain ? 224 : 256));
  const bool crops = document.value("do_center_crop", !plain);
  const bool by_short_side =
      size.is_object() ? size.contains("shortest_edge") && !size["shortest_edge"].is_null() : dino;
  const int64_t side = crops ? side_of(document.value("crop_size", Document(224))) : side_of(size);
  set("model.image_size", side);
  set("preprocess.resize", by_short_side ? "crop" : "squash");
  set("preprocess.crop_fraction", static_cast<double>(side) / static_cast<double>(side_of(size)));
  const int resample = document.value("resample", plain ? 2 : 3);
  if (resample != 2 && resample != 3) fail("resample {} is not supported; 2 (bilinear) and 3 (bicubic) are", resample);
  set("preprocess.interpolation", resample == 2 ? "bilinear" : "bicubic");
  if (!document.value("do_rescale", true) || std::abs(document.value("rescale_factor", 1 / 255.0) * 255 - 1) > 1e-4) {
    fail("only pixels scaled by 1/255 are supported");
  }
  set_normalization(config, dino, "transformers");
  const bool normalizes = document.value("do_normalize", true);
  if (document.contains("image_mean") || !normalizes)
    set("preprocess.mean", normalizes ? document["image_mean"] : Document(0));
  if (document.contains("image_std") || !normalizes)
    set("preprocess.std", normalizes ? document["image_std"] : Document(1));
}

void read_transformers(const Document& document, const fs::path& folder, Checkpoint& model) {
  const auto set = [&](const char* key, const Document& value) { model.config.set(key, Json(value), "transformers"); };
  const std::string family = transformers_family(document);
  const bool dino = family.starts_with("dinov2");
  set("model.num_heads", document.value("num_attention_heads", 12));
  set("model.layer_norm_eps", document.value("layer_norm_eps", dino ? 1e-6 : 1e-12));
  set("model.activation", document.value("hidden_act", "gelu"));
  set("model.position_resize", family == "dinov2_with_registers" ? "antialiased" : "plain");
  const Document labels = document.value("id2label", Document::object());
  for (size_t i = 0; i < labels.size(); ++i) {
    model.classes.names.push_back(canonical_name(labels.at(std::to_string(i)).get<std::string>()));
  }
  const fs::path preprocessor = folder / "preprocessor_config.json";
  if (fs::exists(preprocessor)) {
    with_document(preprocessor, [&](const Document& found) { read_preprocessor(found, family, model.config); });
    return;
  }
  log::warn("{} has no preprocessor_config.json; using the usual preprocessing of {}", folder.string(), family);
  read_preprocessor(Document::object(), family, model.config);
  if (!dino) set("model.image_size", document.value("image_size", 224));
}

}  // namespace

void read_folder_config(const fs::path& folder, Checkpoint& model) {
  with_document(folder / "config.json", [&](const Document& document) {
    is_timm(document) ? read_timm(document, model) : read_transformers(document, folder, model);
    read_own_section(document, model);
  });
}

bool read_embedded_config(const Json& metadata, Checkpoint& model) {
  const Json text = metadata.contains("config") ? metadata["config"] : Json();
  if (!text.is_string() || !Document::parse(text.get<std::string>(), nullptr, false).contains(kOwnSection))
    return false;
  with_text("its config", text, [&](const Document& document) {
    read_timm(document, model);
    read_own_section(document, model);
  });
  return true;
}

void check_family(const fs::path& folder) {
  with_document(folder / "config.json", [](const Document& document) {
    is_timm(document) ? void(timm_heads(document["architecture"])) : void(transformers_family(document));
  });
}

bool needs_preprocessor_config(const fs::path& folder) { return !with_document(folder / "config.json", is_timm); }

void set_normalization(Config& config, bool imagenet, const std::string& origin) {
  config.set("preprocess.mean", imagenet ? Json{0.485, 0.456, 0.406} : Json(0.5), origin);
  config.set("preprocess.std", imagenet ? Json{0.229, 0.224, 0.225} : Json(0.5), origin);
}

}  // namespace vit
