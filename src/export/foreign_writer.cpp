#include "export/foreign_writer.h"

#include <fmt/format.h>

#include <cmath>

#include "image/preprocess.h"
#include "weights/family.h"
#include "weights/folder_config.h"
#include "weights/positions.h"

namespace vit {
namespace {

constexpr double kTimmEps = 1e-6;

Json sections_of(const Deployable& deployable) {
  return to_json({.model = deployable.model->settings, .preprocess = deployable.preprocess});
}

struct Limit {
  bool broken;
  const char* section;
  const char* key;
};

std::string first_broken(const Deployable& deployable, std::vector<Limit> limits) {
  const ModelSettings& s = deployable.model->settings;
  const double usual_scale = std::sqrt(static_cast<double>(s.num_heads) / static_cast<double>(s.embed_dim));
  const bool crops_a_rectangle = deployable.preprocess.resize == Resize::crop && !(*s.image_size).is_square();
  limits.insert(limits.begin(), {{s.stem != Stem::patch, "model", "stem"},
                                 {s.pool == Pool::attention, "model", "pool"},
                                 {s.unit_features, "model", "unit_features"},
                                 {crops_a_rectangle, "preprocess", "resize"},
                                 {s.qk_scale > 0 && std::abs(s.qk_scale / usual_scale - 1) > 1e-6, "model", "qk_scale"},
                                 {s.distillation_token && (s.pool != Pool::distilled || s.registers > 0), "model",
                                  "distillation_token"}});
  const auto found = std::ranges::find_if(limits, &Limit::broken);
  if (found == limits.end()) return "";
  return fmt::format("{}.{}: {}", found->section, found->key,
                     sections_of(deployable)[found->section][found->key].dump());
}

Json own_section(const Deployable& deployable) {
  const Json sections = sections_of(deployable);
  return {{"model.position_resize", sections["model"]["position_resize"]},
          {"preprocess.crop_rounding", sections["preprocess"]["crop_rounding"]},
          {"preprocess.range", sections["preprocess"]["range"]},
          {"preprocess.background", sections["preprocess"]["background"]},
          {"preprocess.bands", sections["preprocess"]["bands"]}};
}

Json per_channel(const std::vector<double>& values, int64_t channels) {
  return values.size() == 1 ? Json(std::vector(channels, values[0])) : Json(values);
}

/// Of transformers' families, DINOv2 alone has layer scales, registers, or a head that reads the patches.
bool needs_dinov2(const ModelSettings& s) {
  return s.layer_scale > 0 || s.registers > 0 || s.pool == Pool::mean || s.pool == Pool::class_and_mean;
}

/// Adds, with neutral values, what every DINOv2 has.
void fill_out_dinov2(Arrays& weights, const ModelSettings& s) {
  for (int64_t i = 0; i < 2 * s.depth; ++i)
    weights.try_emplace(fmt::format("blocks.{}.ls{}.gamma", i / 2, i % 2 + 1), Array::full({s.embed_dim}, 1));
  weights["mask_token"] = Array::full({1, s.embed_dim}, 0);
  if (s.registers > 0) weights["pos_embed"] = pad(weights["pos_embed"], 1, 1, 0);
  const int64_t missing = 2 * s.embed_dim - s.feature_dim();
  weights["head.weight"] =
      pad(weights["head.weight"], 1, s.pool == Pool::mean ? missing : 0, s.pool == Pool::mean ? 0 : missing);
}

bool adds_to_the_stream(ParameterRole role) {
  switch (role) {
    case ParameterRole::leading_token:
    case ParameterRole::positions:
    case ParameterRole::patch_projection:
    case ParameterRole::attention_output:
    case ParameterRole::mlp_down:
      return true;
    case ParameterRole::stem_kernel:
    case ParameterRole::qkv:
    case ParameterRole::mlp_up:
    case ParameterRole::head:
    case ParameterRole::norm:
    case ParameterRole::layer_scale:
      break;
  }
  return false;
}

Json preprocessor_config(const Deployable& deployable) {
  const ModelSettings& s = deployable.model->settings;
  const PreprocessSettings& p = deployable.preprocess;
  const Size resized = Preprocessor(s, p).resized_size();
  const bool crops = p.resize == Resize::crop || resized != *s.image_size;
  const auto sides_of = [](Size size) { return Json{{"height", size.height}, {"width", size.width}}; };
  Json config{{"image_processor_type", crops ? "BitImageProcessor" : "ViTImageProcessor"},
              {"do_resize", true},
              {"size", p.resize == Resize::crop ? Json{{"shortest_edge", resized.height}} : sides_of(resized)},
              {"resample", p.interpolation == Interpolation::bilinear ? 2 : 3},
              {"do_rescale", true},
              {"rescale_factor", 1 / 255.0},
              {"do_normalize", true},
              {"image_mean", per_channel(p.mean, 3)},
              {"image_std", per_channel(p.stddev, 3)}};
  if (crops) config.update({{"do_center_crop", true}, {"crop_size", sides_of(*s.image_size)}});
  return config;
}

}  // namespace

std::string timm_obstacle(const Deployable& deployable) {
  const PreprocessSettings& p = deployable.preprocess;
  return first_broken(deployable, {{deployable.model->settings.pool == Pool::class_and_mean, "model", "pool"},
                                   {p.resize == Resize::pad && p.crop_fraction < 1, "preprocess", "crop_fraction"}});
}

std::string transformers_obstacle(const Deployable& deployable) {
  const ModelSettings& s = deployable.model->settings;
  return first_broken(deployable, {{!s.class_token, "model", "class_token"},
                                   {s.norm_after_pool && s.pool != Pool::class_token, "model", "norm_after_pool"},
                                   {s.in_channels != 3, "model", "in_channels"},
                                   {s.distillation_token && s.layer_scale > 0, "model", "layer_scale"},
                                   {needs_dinov2(s) && s.hidden_dim() % s.embed_dim != 0, "model", "mlp_dim"},
                                   {deployable.preprocess.resize == Resize::pad, "preprocess", "resize"}});
}

ForeignModel as_timm(const Deployable& deployable, Arrays weights) {
  const ModelSettings& s = deployable.model->settings;
  const PreprocessSettings& p = deployable.preprocess;
  // timm's epsilon is fixed. A smaller one changes nothing that shows; a larger one is the same as a smaller stream.
  if (s.layer_norm_eps > kTimmEps) {
    for (const Parameter& parameter : deployable.model->parameters) {
      if (adds_to_the_stream(parameter.role))
        weights[parameter.name] = weights[parameter.name] * std::sqrt(kTimmEps / s.layer_norm_eps);
    }
  }
  // timm rounds width * ratio down.
  const double hidden = static_cast<double>(s.hidden_dim()) + (s.hidden_dim() % s.embed_dim == 0 ? 0 : 0.5);
  Json arguments{{"img_size", to_json(*s.image_size)},
                 {"patch_size", s.patch_size},
                 {"in_chans", s.in_channels},
                 {"embed_dim", s.embed_dim},
                 {"depth", s.depth},
                 {"num_heads", s.num_heads},
                 {"mlp_ratio", hidden / static_cast<double>(s.embed_dim)},
                 {"qkv_bias", s.qkv_bias},
                 {"class_token", s.class_token},
                 {"reg_tokens", s.registers},
                 {"no_embed_class", s.registers > 0},
                 {"global_pool", s.pool == Pool::mean ? "avg" : "token"},
                 {"fc_norm", s.norm_after_pool}};
  if (s.layer_scale > 0) arguments["init_values"] = s.layer_scale;
  if (s.activation != Activation::gelu) arguments["act_layer"] = sections_of(deployable)["model"]["activation"];
  const Json input{{"input_size", {s.in_channels, (*s.image_size).height, (*s.image_size).width}},
                   {"fixed_input_size", true},
                   {"interpolation", sections_of(deployable)["preprocess"]["interpolation"]},
                   {"crop_pct", p.crop_fraction},
                   {"crop_mode", kTimmCropModes.at(static_cast<size_t>(p.resize))},
                   {"mean", per_channel(p.mean, s.in_channels)},
                   {"std", per_channel(p.stddev, s.in_channels)},
                   {"first_conv", "patch_embed.proj"},
                   {"classifier", s.distillation_token ? Json::array({"head", "head_dist"}) : Json("head")}};
  Json own = own_section(deployable);
  own["model.layer_norm_eps"] = std::min(s.layer_norm_eps, kTimmEps);
  return {{{"architecture", s.distillation_token ? "deit_base_distilled_patch16_224" : "vit_base_patch16_224"},
           {"num_classes", deployable.classes().size()},
           {"label_names", deployable.classes()},
           {"model_args", arguments},
           {"pretrained_cfg", input},
           {kOwnSection, own}},
          {},
          std::move(weights)};
}

ForeignModel as_transformers(const Deployable& deployable, Arrays weights) {
  const ModelSettings& s = deployable.model->settings;
  std::pair<std::string, std::string> family{"vit", "ViTForImageClassification"};
  if (s.distillation_token) family = {"deit", "DeiTForImageClassificationWithTeacher"};
  if (needs_dinov2(s)) family = {"dinov2", "Dinov2ForImageClassification"};
  if (s.registers > 0) family = {"dinov2_with_registers", "Dinov2WithRegistersForImageClassification"};
  Json config{{"model_type", family.first},
              {"architectures", {family.second}},
              {"problem_type", kProblemTypes.at(static_cast<size_t>(deployable.task->kind()))},
              {"image_size", to_json(*s.image_size)},
              {"patch_size", s.patch_size},
              {"num_channels", s.in_channels},
              {"hidden_size", s.embed_dim},
              {"num_hidden_layers", s.depth},
              {"num_attention_heads", s.num_heads},
              {"qkv_bias", s.qkv_bias},
              {"hidden_act", s.activation == Activation::gelu_tanh ? Json(kTanhGelu)
                                                                   : sections_of(deployable)["model"]["activation"]},
              {"layer_norm_eps", s.layer_norm_eps},
              {kOwnSection, own_section(deployable)}};
  if (const Size size = *s.image_size; needs_dinov2(s) && !size.is_square()) {
    // Its DINOv2 keeps a square grid of positions, and resizes that for each picture.
    ModelSettings theirs = s;
    theirs.position_resize = s.registers > 0 ? PositionResize::antialiased : PositionResize::plain;
    weights = with_square_positions(std::move(weights), theirs);
    config["image_size"] = std::max(size.height, size.width);
    config[kOwnSection].erase("model.position_resize");
  }
  if (needs_dinov2(s)) {
    fill_out_dinov2(weights, s);
    config["mlp_ratio"] = s.hidden_dim() / s.embed_dim;
    if (s.registers > 0) config["num_register_tokens"] = s.registers;
  } else {
    config["intermediate_size"] = s.hidden_dim();
  }
  for (size_t i = 0; i < deployable.classes().size(); ++i) {
    config["id2label"][std::to_string(i)] = deployable.classes()[i];
    config["label2id"][deployable.classes()[i]] = i;
  }
  return {config, preprocessor_config(deployable), to_transformers_names(weights, family.first)};
}

}  // namespace vit
