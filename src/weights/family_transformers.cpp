// Hugging Face's ViT, DeiT and DINOv2, and the configs of all its families.

#include <set>

#include "base/error.h"
#include "base/text.h"
#include "weights/family.h"
#include "weights/folder_config.h"

namespace vit {
namespace {

/// As transformers saves them. These also serve in reverse.
Renames saved_names(bool dinov2) {
  Renames rules{{"^embeddings.patch_embeddings.projection.", "^patch_embed.proj."},
                {"^embeddings.position_embeddings", "^pos_embed"},
                {"^embeddings.distillation_token", "^dist_token"},
                {"^embeddings.register_tokens", "^reg_token"},
                {"^embeddings.cls_token", "^cls_token"},
                {"^embeddings.mask_token", "^mask_token"},
                {"^encoder.layer.", "^blocks."},
                {".attention.output.dense.", ".attn.proj."},
                {".attention.attention.", ".attn."},
                {".layer_scale1.lambda1", ".ls1.gamma"},
                {".layer_scale2.lambda1", ".ls2.gamma"},
                {"^layernorm.", "^norm."},
                {"^classifier.", "^head."},
                {"^distillation_classifier.", "^head_dist."}};
  if (dinov2) return rules;  // Which shares the rest with timm.
  rules.insert(rules.end(), {{".layernorm_before.", ".norm1."},
                             {".layernorm_after.", ".norm2."},
                             {".intermediate.dense.", ".mlp.fc1."},
                             {".output.dense.", ".mlp.fc2."}});
  return rules;
}

std::string model_type_of(const Document& config) {
  std::string family = config.value("model_type", "");
  if (!std::set<std::string>{"vit", "deit", "dinov2", "dinov2_with_registers", "siglip", "siglip_vision_model"}
           .contains(family)) {
    fail("the model family `{}` is not supported; vit, deit, dinov2, dinov2_with_registers and siglip are", family);
  }
  if (config.value("use_swiglu_ffn", false)) fail("DINOv2 with a SwiGLU MLP is not supported");
  return family;
}

/// Not a copy, since a config may name 21,000 classes.
const Document* image_tower_of(const Document& config) {
  return config.contains("vision_config") ? &config["vision_config"] : &config;
}

/// A size is a number, [height, width], {"height", "width"} or {"shortest_edge"}.
Size size_of(const Document& size) {
  if (size.is_array()) return {size.at(0).get<int64_t>(), size.back().get<int64_t>()};
  if (!size.is_object()) return size.get<int64_t>();
  if (size.contains("shortest_edge") && !size["shortest_edge"].is_null()) return size["shortest_edge"].get<int64_t>();
  return {size.at("height").get<int64_t>(), size.at("width").get<int64_t>()};
}

}  // namespace

Family transformers_family() {
  Renames renames{{"^vit.", "^"},
                  {"^deit.", "^"},
                  {"^dinov2.", "^"},
                  {"^dinov2_with_registers.", "^"},
                  {"^cls_classifier.", "^head."},
                  // As it holds them in memory.
                  {"^layers.", "^blocks."},
                  {".attention.q_proj.", ".attn.query."},
                  {".attention.k_proj.", ".attn.key."},
                  {".attention.v_proj.", ".attn.value."},
                  {".attention.o_proj.", ".attn.proj."}};
  std::ranges::copy(saved_names(/*dinov2=*/false), std::back_inserter(renames));
  return {.marker = "embeddings.patch_embeddings.projection.weight",
          .to_timm = renames,
          .usual_settings = [](const ModelSettings& model) {
            const bool dinov2 = model.layer_scale > 0;
            return Assumptions{{"model.layer_norm_eps", dinov2 ? 1e-6 : 1e-12},
                               {"model.position_resize", model.registers > 0 ? "antialiased" : "plain"}} +
                   normalization(/*imagenet=*/dinov2);
          }};
}

Arrays to_transformers_names(const Arrays& weights, const std::string& model_type) {
  Renames renames{{"^fc_norm.", "^norm."}};
  if (model_type == "deit") renames.emplace_back("^head.", "^cls_classifier.");
  for (const auto& [theirs, ours] : saved_names(model_type.starts_with("dinov2"))) renames.emplace_back(ours, theirs);
  Arrays result;
  for (const auto& [original, tensor] : weights) {
    const std::string own_name = renamed(original, renames);
    const bool in_backbone = !own_name.contains("classifier.");
    const std::string name = in_backbone ? fmt::format("{}.{}", model_type, own_name) : own_name;
    if (!name.contains(".qkv.")) {
      result[name] = tensor;
      continue;
    }
    const int64_t third = tensor.size(0) / 3;
    int64_t first = 0;
    for (const auto* part : {".query.", ".key.", ".value."}) {
      result[renamed(name, {{".qkv.", part}})] = tensor.slice(0, first, first + third);
      first += third;
    }
  }
  return result;
}

void check_transformers_config(const Document& document) { model_type_of(document); }

void read_transformers_blocks(const Document& tower, const Document& document, Config& config) {
  const auto set = [&](const char* key, const Document& value) { config.set(key, Json(value), "transformers"); };
  const std::string family = model_type_of(document);
  const std::string activation = tower.value("hidden_act", family.starts_with("siglip") ? kTanhGelu : "gelu");
  set("model.num_heads", tower.value("num_attention_heads", 12));
  set("model.layer_norm_eps", tower.value("layer_norm_eps", family == "vit" || family == "deit" ? 1e-12 : 1e-6));
  set("model.activation", activation == kTanhGelu ? "gelu_tanh" : activation);
}

void read_transformers_config(const Document& document, Checkpoint& model) {
  const auto set = [&](const char* key, const Document& value) { model.config.set(key, Json(value), "transformers"); };
  const std::string family = model_type_of(document);
  const Document& tower = *image_tower_of(document);
  read_transformers_blocks(tower, document, model.config);
  set("model.position_resize", family == "dinov2_with_registers" ? "antialiased" : "plain");
  if (!family.starts_with("dinov2")) model.trained_size = size_of(tower.value("image_size", Document(224)));
  const Document problem = document.value("problem_type", Document());
  if (problem == kProblemTypes[1]) set("data.task", "multilabel");
  if (problem == kProblemTypes[2]) set("data.task", "regression");
  const Document labels = document.value("id2label", Document::object());
  for (size_t i = 0; i < labels.size(); ++i) {
    model.classes.names.push_back(canonical_name(labels.at(std::to_string(i)).get<std::string>()));
  }
}

/// Missing fields take the defaults of the family's image processor.
void read_transformers_preprocessor(Document preprocessor, const Document& document, Config& config) {
  const std::string family = model_type_of(document);
  const bool missing = preprocessor.empty();
  const auto set = [&](const char* key, const Document& value) { config.set(key, Json(value), "transformers"); };
  std::erase_if(preprocessor.get_ref<Document::object_t&>(), [](const auto& item) { return item.second.is_null(); });
  const std::string type =
      preprocessor.value("image_processor_type", preprocessor.value("feature_extractor_type", family));
  const bool vit = lowercase(type).starts_with("vit");
  const bool plain = vit || lowercase(type).starts_with("siglip");
  const bool deit = lowercase(type).starts_with("deit");
  const bool dino = !plain && !deit;

  const Document size = preprocessor.value("size", Document(plain ? 224 : 256));
  const bool crops = preprocessor.value("do_center_crop", !plain);
  const bool by_short_side =
      size.is_object() ? size.contains("shortest_edge") && !size["shortest_edge"].is_null() : dino && !size.is_array();
  const Size resized = size_of(size);
  const Size input = crops ? size_of(preprocessor.value("crop_size", Document(224))) : resized;
  const double kept = static_cast<double>(input.width) / static_cast<double>(resized.width);
  if (std::abs(kept * static_cast<double>(resized.height) - static_cast<double>(input.height)) > 1)
    fail("a crop of {} from {} is not supported: it must keep the proportions", input, resized);
  config.set("model.image_size", to_json(input), "transformers");
  set("preprocess.resize", by_short_side ? "crop" : "squash");
  set("preprocess.crop_fraction", kept);
  const int resample = preprocessor.value("resample", vit ? 2 : 3);
  if (resample != 2 && resample != 3) fail("resample {} is not supported; 2 (bilinear) and 3 (bicubic) are", resample);
  set("preprocess.interpolation", resample == 2 ? "bilinear" : "bicubic");
  if (!preprocessor.value("do_rescale", true) ||
      std::abs(preprocessor.value("rescale_factor", 1 / 255.0) * 255 - 1) > 1e-4) {
    fail("only pixels scaled by 1/255 are supported");
  }
  for (const auto& [key, value] : normalization(/*imagenet=*/dino)) config.set(key, value, "transformers");
  const bool normalizes = preprocessor.value("do_normalize", true);
  if (preprocessor.contains("image_mean") || !normalizes)
    set("preprocess.mean", normalizes ? preprocessor["image_mean"] : Document(0));
  if (preprocessor.contains("image_std") || !normalizes)
    set("preprocess.std", normalizes ? preprocessor["image_std"] : Document(1));
  if (missing && !dino) set("model.image_size", image_tower_of(document)->value("image_size", Document(224)));
}

}  // namespace vit
