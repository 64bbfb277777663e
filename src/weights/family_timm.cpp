// timm's plain ViT, DeiT, DeiT III and DINOv2. Its tensors' names are ours too.

#include <set>

#include "base/error.h"
#include "base/text.h"
#include "model/variants.h"
#include "weights/family.h"
#include "weights/folder_config.h"

namespace vit {
namespace {

/// timm does not record the head count; it follows from a name such as vit_small_patch14_reg4_dinov2.
int64_t heads_of(const std::string& architecture) {
  const auto words = split(architecture, '_');
  const auto is_plain = [](const std::string& word) {
    return parse_integer(word) || word.starts_with("patch") || word.starts_with("reg") || word == "gap" ||
           word == "dinov2" || word == "distilled" || word == "miil";
  };
  const auto* variant = words.size() < 3 ? kVariants.end() : std::ranges::find(kVariants, words[1], &Variant::name);
  if (variant == kVariants.end() || !std::set<std::string>{"vit", "deit", "deit3"}.contains(words[0]) ||
      !std::all_of(words.begin() + 2, words.end(), is_plain)) {
    fail("timm's `{}` is not supported; of timm's models, only the plain ViTs, DeiTs and DINOv2 are", architecture);
  }
  return architecture == "vit_base_patch16_gap_224" ? 16 : variant->heads;
}

}  // namespace

Family timm_family() {
  return {.marker = "patch_embed.proj.weight", .usual_settings = [](const ModelSettings& model) {
            const bool dinov2 = model.layer_scale > 0;
            return Assumptions{{"model.layer_norm_eps", 1e-6}, {"model.position_resize", "antialiased"}} +
                   normalization(/*imagenet=*/dinov2) + centre_crop(0.9, "bicubic");
          }};
}

void check_timm_config(const Document& document) { heads_of(document["architecture"]); }

void read_timm_config(const Document& document, Checkpoint& model) {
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
  set("model.num_heads", arguments.value("num_heads", heads_of(document.at("architecture"))));
  set("model.layer_norm_eps", 1e-6);
  set("model.activation", arguments.value("act_layer", "gelu"));
  const std::string pool = arguments.value("global_pool", document.value("global_pool", "token"));
  if (pool != "token" && pool != "avg") fail("timm's pooling `{}` is not supported", pool);
  if (pool == "avg" || arguments.contains("global_pool")) set("model.pool", pool == "avg" ? "mean" : "class");

  const Document& input = document.contains("pretrained_cfg") ? document["pretrained_cfg"] : document;
  set("model.image_size", {input.at("input_size").at(1), input.at("input_size").at(2)});
  model.trained_size = model.config.settings.model.image_size;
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

}  // namespace vit
