#include "weights/import.h"

#include "base/error.h"
#include "model/variants.h"
#include "weights/family.h"
#include "weights/folder_config.h"
#include "weights/positions.h"

namespace vit {
namespace {

constexpr auto kOrigin = "the weights";

/// transformers' DINOv2 head always reads the patches too, so an export fills that half with zeros.
void drop_unused_half(Arrays& weights) {
  if (!weights.contains("head.weight") || !weights.contains("cls_token")) return;
  const int64_t width = required(weights, "cls_token", 3).size(2);
  const Array head = required(weights, "head.weight", 2);
  if (head.size(1) != 2 * width) return;
  const Array for_patches = head.slice(1, width, 2 * width);
  if (std::ranges::count(for_patches.floats(), 0.0F) == for_patches.size())
    weights["head.weight"] = head.slice(1, 0, width);
}

/// Also sets the settings that the tensors show.
RenamedWeights in_own_form(const Arrays& tensors, Config& config, SizeOrAuto trained_size) {
  RenamedWeights renamed = to_timm_names(tensors);
  drop_unused_half(renamed.weights);
  read_shapes(renamed.weights, config);
  align_positions(renamed.weights, config.settings.model, trained_size);
  return renamed;
}

/// A bare file says nothing of heads, epsilon or preprocessing. Takes its library's usual ones, and says so.
void assume_defaults(const Family& family, Config& config, const Config& user, const Log& log) {
  const ModelSettings& model = config.settings.model;
  const auto* variant = std::ranges::find_if(kVariants, [&](const Variant& known) {
    return known.standard && known.width == model.embed_dim && known.depth == model.depth;
  });
  auto unknowable = family.unknowable;
  Assumptions assumed = family.usual_settings(model);
  if (variant == kVariants.end()) {
    unknowable.emplace_back("model.num_heads", "N");
  } else {
    assumed.emplace_back("model.num_heads", variant->heads);
  }
  for (const auto& [key, values] : unknowable) {
    if (!user.given(key))
      fail<UsageError>("the file does not say its {0}; add --set {0}={1}, or a --config", key, values);
  }
  for (const auto& [key, value] : assumed) {
    if (!user.given(key)) config.set(key, value, kOrigin);
  }
  if (config.given("preprocess.mean") || config.given("model.num_heads")) {
    log.warn(
        "the weights come with no config.json, so their library's usual heads and preprocessing are assumed; "
        "`vit info` shows them, and --config or --set changes them");
  }
}

void name_classes(Checkpoint& model, const Config& user, const Log& log) {
  const size_t count = model.weights.contains("head.weight") ? required(model.weights, "head.weight", 2).size(0) : 0;
  if (model.classes.names.size() == count) return;
  model.classes = configured_classes(user.settings.data);
  if (model.classes.names.size() == count) return;
  log.info("The model has no class names, so its classes go by number from 0; data.class_names can name them");
  model.classes = {};
  for (size_t i = 0; i < count; ++i) model.classes.names.push_back(std::to_string(i));
}

/// Where neither the file nor the user says, one output is a yes-or-no score, as transformers takes it.
void settle_task(Checkpoint& model, const Config& user) {
  std::optional<TaskKind>& task = model.config.settings.data.task;
  const size_t outputs = model.classes.names.size();
  if (!task) task = user.settings.data.task.value_or(outputs == 1 ? TaskKind::multilabel : TaskKind::multiclass);
  if (task == TaskKind::regression && outputs > 1) model.unusable_head = "several numbers";
}

}  // namespace

void read_shapes(const Arrays& weights, Config& config) {
  const auto set = [&](const char* key, const Json& value) { config.set(key, value, kOrigin); };
  const Array kernel = required(weights, "patch_embed.proj.weight", 4);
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
  } else if (weights.contains("attn_pool.query")) {
    set("model.pool", "attention");
  } else if (weights.contains("head.weight") && required(weights, "head.weight", 2).size(1) == 2 * kernel.size(0)) {
    set("model.pool", "class_mean");
  } else if (!config.given("model.pool")) {
    set("model.pool", weights.contains("fc_norm.weight") || !weights.contains("cls_token") ? "mean" : "class");
  }
}

Checkpoint import_model(const TensorFile& file, const fs::path& folder, const Config& user, const Log& log) {
  Checkpoint model;
  const bool embedded = read_embedded_config(file.values, model);
  if (!embedded && !folder.empty()) read_folder_config(folder, model, log);
  auto [family, weights] = in_own_form(file.tensors, model.config, model.trained_size);
  model.weights = std::move(weights);
  if (!embedded && folder.empty()) {
    const ModelSettings& settings = model.config.settings.model;
    const Size grid = grid_of_positions(model.weights, settings, model.trained_size);
    model.config.set("model.image_size", to_json(grid * settings.patch_size), kOrigin);
    assume_defaults(family, model.config, user, log);
  }
  name_classes(model, user, log);
  settle_task(model, user);
  return model;
}

Arrays import_weights(const Arrays& tensors, SizeOrAuto trained_size) {
  Config shown;
  return in_own_form(tensors, shown, trained_size).weights;
}

}  // namespace vit
