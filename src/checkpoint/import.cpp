#include "checkpoint/import.h"

#include <ATen/ATen.h>

#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/foreign_config.h"
#include "checkpoint/foreign_names.h"

namespace vit {
namespace {

constexpr auto kOrigin = "the weights";

Tensor required(const StateDict& weights, const std::string& name, int64_t dimensions) {
  const auto found = weights.find(name);
  if (found == weights.end() || found->second.dim() != dimensions) {
    fail("it is not a ViT of a supported family: it has no {}-dimensional `{}`", dimensions, name);
  }
  return found->second;
}

/// The side of a square of `count`, or 0.
int64_t square_side(int64_t count) {
  const int64_t side = std::llround(std::sqrt(std::max<int64_t>(0, count)));
  return side * side == count ? side : 0;
}

void read_shapes(const StateDict& weights, Config& config) {
  const auto set = [&](const char* key, const Json& value) { config.set(key, value, kOrigin); };
  const Tensor kernel = required(weights, "patch_embed.proj.weight", 4);
  int64_t depth = 0;
  while (weights.contains(fmt::format("blocks.{}.norm1.weight", depth))) ++depth;
  set("model.mlp_dim", required(weights, "blocks.0.mlp.fc1.weight", 2).size(0));
  set("model.depth", depth);
  set("model.embed_dim", kernel.size(0));
  set("model.in_channels", kernel.size(1));
  set("model.patch_size", kernel.size(2));
  set("model.stem", "patch");
  set("model.qkv_bias", weights.contains("blocks.0.attn.qkv.bias"));
  set("model.layer_scale", weights.contains("blocks.0.ls1.gamma") ? 1 : 0);
  set("model.class_token", weights.contains("cls_token"));
  set("model.distillation_token", weights.contains("dist_token"));
  set("model.registers", weights.contains("reg_token") ? required(weights, "reg_token", 3).size(1) : 0);
  set("model.norm_after_pool", weights.contains("fc_norm.weight"));
  if (weights.contains("head_dist.weight")) {
    set("model.pool", "distilled");
  } else if (weights.contains("head.weight") && required(weights, "head.weight", 2).size(1) == 2 * kernel.size(0)) {
    set("model.pool", "class_mean");
  } else if (!config.given("model.pool")) {
    set("model.pool", weights.contains("fc_norm.weight") || !weights.contains("cls_token") ? "mean" : "class");
  }
}

/// transformers' DINOv2 head always reads the patches too, so an export fills that half with zeros.
void drop_unused_half(StateDict& weights) {
  if (!weights.contains("head.weight") || !weights.contains("cls_token")) return;
  const int64_t width = required(weights, "cls_token", 3).size(2);
  const Tensor head = required(weights, "head.weight", 2);
  if (head.size(1) == 2 * width && !head.slice(1, width).any().item<bool>())
    weights["head.weight"] = head.slice(1, 0, width);
}

/// Libraries differ in which leading tokens have positions. Moves to this model's way, and returns the grid's side.
int64_t align_positions(StateDict& weights, const ModelSettings& settings) {
  const Tensor positions = required(weights, "pos_embed", 3).to(at::kFloat);
  const int64_t prefix = settings.prefix_tokens();
  for (const int64_t leading : {prefix, prefix - settings.registers, int64_t{0}}) {
    const int64_t grid = square_side(positions.size(1) - leading);
    if (grid == 0) continue;
    if (settings.registers == 0) {
      weights["pos_embed"] = at::constant_pad_nd(positions, {0, 0, prefix - leading, 0});
      return grid;
    }
    int64_t row = 0;
    for (const auto* name : {"cls_token", "dist_token", "reg_token"}) {
      if (!weights.contains(name) || row == leading) continue;
      const Tensor token = required(weights, name, 3);
      weights[name] = token + positions.narrow(1, row, token.size(1));
      row += token.size(1);
    }
    weights["pos_embed"] = positions.slice(1, leading);
    return grid;
  }
  fail("its {} positions do not form a square grid", positions.size(1));
}

/// A bare file says nothing of heads, epsilon or preprocessing. Takes its library's usual ones, and says so.
void assume_defaults(Naming naming, Config& config, const Config& user) {
  const ModelSettings& model = config.settings.model;
  const auto set = [&](const char* key, const Json& value) {
    if (!user.given(key)) config.set(key, value, kOrigin);
  };
  static const std::map<std::pair<int64_t, int64_t>, int64_t> kUsualHeads{
      {{192, 12}, 3}, {{384, 12}, 6}, {{768, 12}, 12}, {{1024, 24}, 16}, {{1280, 32}, 16}};
  const auto usual = kUsualHeads.find({model.embed_dim, model.depth});
  if (!user.given("model.num_heads") && (naming == Naming::tutorial || usual == kUsualHeads.end())) {
    fail<UsageError>(
        "the file does not say how many attention heads it has; add --set model.num_heads=N, or a --config");
  }
  if (naming == Naming::tutorial) {
    if (!user.given("model.activation")) {
      fail<UsageError>("the file does not say its activation; add --set model.activation=relu or gelu, or a --config");
    }
    set("model.layer_norm_eps", 1e-5);
    return;
  }
  const bool dino = model.layer_scale > 0;
  if (usual != kUsualHeads.end()) set("model.num_heads", usual->second);
  set("model.layer_norm_eps", naming == Naming::transformers && !dino ? 1e-12 : 1e-6);
  set_normalization(config, naming == Naming::torchvision || dino, kOrigin);
  if (naming == Naming::transformers) {
    set("model.position_resize", model.registers > 0 ? "antialiased" : "plain");
  } else {
    set("preprocess.resize", "crop");
    set("preprocess.crop_rounding", "even");
    set("preprocess.crop_fraction", naming == Naming::timm ? 0.9 : 0.875);
    set("preprocess.interpolation", naming == Naming::timm ? "bicubic" : "bilinear");
    set("model.position_resize", naming == Naming::timm ? "antialiased" : "corners");
  }
  if (!user.given("preprocess.mean") || !user.given("model.num_heads")) {
    log::warn(
        "the weights come with no config.json, so their library's usual heads and preprocessing are assumed; "
        "`vit info` shows them, and --config or --set changes them");
  }
}

void name_classes(Checkpoint& model, const Config& user) {
  const size_t count = model.weights.contains("head.weight") ? model.weights["head.weight"].size(0) : 0;
  if (model.classes.names.size() == count) return;
  model.classes = configured_classes(user.settings.data);
  if (model.classes.names.size() == count) return;
  log::info("The model has no class names, so its classes go by number from 0; data.class_names can name them");
  model.classes = {};
  for (size_t i = 0; i < count; ++i) model.classes.names.push_back(std::to_string(i));
}

}  // namespace

Checkpoint import_model(TensorFile file, const fs::path& folder, const Config& user) {
  Checkpoint model;
  const bool embedded = read_embedded_config(file.values, model);
  if (!embedded && !folder.empty()) read_folder_config(folder, model);
  RenamedWeights renamed = to_timm_names(std::move(file.tensors));
  model.weights = std::move(renamed.weights);
  drop_unused_half(model.weights);
  read_shapes(model.weights, model.config);
  const ModelSettings& settings = model.config.settings.model;
  const int64_t grid = align_positions(model.weights, settings);
  if (!embedded && folder.empty()) {
    model.config.set("model.image_size", grid * settings.patch_size, kOrigin);
    assume_defaults(renamed.naming, model.config, user);
  }
  name_classes(model, user);
  return model;
}

int64_t grid_of_positions(const StateDict& weights, const ModelSettings& settings) {
  const int64_t rows = required(weights, "pos_embed", 3).size(1);
  const int64_t grid = square_side(rows - (settings.positions() - settings.patches()));
  if (grid == 0) fail("its {} positions do not form a square grid", rows);
  return grid;
}

void fit_positions(StateDict& weights, const ModelSettings& settings) {
  const Tensor positions = required(weights, "pos_embed", 3).to(at::kFloat);
  const int64_t leading = settings.positions() - settings.patches();
  const int64_t from = grid_of_positions(weights, settings);
  if (from == settings.grid()) return;
  const Tensor grid = positions.slice(1, leading).reshape({1, from, from, -1}).permute({0, 3, 1, 2});
  const std::array size{settings.grid(), settings.grid()};
  const Tensor resized = settings.position_resize == PositionResize::antialiased
                             ? at::_upsample_bicubic2d_aa(grid, size, false)
                             : at::upsample_bicubic2d(grid, size, settings.position_resize == PositionResize::corners);
  weights["pos_embed"] = at::cat({positions.slice(1, 0, leading), resized.flatten(2).transpose(1, 2)}, 1);
}

}  // namespace vit
