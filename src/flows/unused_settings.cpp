#include "flows/unused_settings.h"

#include <nlohmann/json.hpp>
#include <ranges>

namespace vit {
namespace {

struct Rule {
  bool applies;
  std::vector<std::string> keys;  ///< Or their starts.
  const char* reason;
};

bool may_fine_tune(const Settings& s, const Machine& machine) {
  if (s.train.epochs == 0 || s.adapt.blocks == 0) return false;
  const bool has_budget = s.train.time_limit.value > 0 || s.adapt.passes > 1 || (s.adapt.passes == 0 && machine.gpu);
  return has_budget || s.train.epochs != kAuto || s.adapt.blocks != kAuto || s.train.freeze_blocks > 0;
}

std::vector<Rule> rules_for(const Settings& s, const Machine& machine) {
  const OptimizerKind optimizer = s.train.optimizer;
  return {
      {!s.adapt.enabled, {"adapt."}, "is only for a recipe that adapts a pretrained model, as default.yaml does"},
      {s.adapt.enabled && !may_fine_tune(s, machine),
       {"train.lr", "train.batch_size", "train.optimizer", "train.schedule", "train.warmup", "train.min_warmup_steps",
        "train.weight_decay", "train.beta", "train.eps", "train.momentum", "train.clip_norm", "train.label_smoothing",
        "train.layer_decay", "train.ema_decay", "train.patience"},
       "is only for a fine-tune, and this run has none. Leave it out, or ask for one with --epochs or --time-limit"},
      {s.adapt.enabled &&
           (!may_fine_tune(s, machine) || (s.adapt.reuse_activations && s.adapt.blocks != s.model.depth)),
       {"augment."},
       "is only for a fine-tune that sees the pictures anew each time. Leave it out, or add --epochs N and --set "
       "adapt.reuse_activations=false"},
      {optimizer == OptimizerKind::adam || optimizer == OptimizerKind::adamw,
       {"train.momentum"},
       "is only for sgd and muon"},
      {optimizer == OptimizerKind::sgd, {"train.beta", "train.eps"}, "is not used by sgd"},
      {!s.model.pretrained.empty(), {"model.init"}, "is only for a run with no pretrained model"}};
}

}  // namespace

void refuse_unused_settings(const Config& config, const Machine& machine) {
  Settings own = config.settings;
  Settings plain;
  Settings usual = read_config({"recipe:default.yaml"}).settings;
  const std::vector<Rule> rules = rules_for(own, machine);
  for (const auto& [field, if_plain, if_usual] : std::views::zip(fields_of(own), fields_of(plain), fields_of(usual))) {
    // A run's config.yaml has every setting, so only a value that was changed counts. Nor does turning something off.
    const bool turns_off = field.get() == if_plain.get() && !field.key.starts_with("train.");
    if (!config.given(field.key) || config.is_from_a_recipe(field.key) || field.get() == if_usual.get() || turns_off)
      continue;
    for (const auto& [applies, keys, reason] : rules) {
      if (applies && std::ranges::any_of(keys, [&](const std::string& key) { return field.key.starts_with(key); }))
        config.refuse(field.key, reason);
    }
  }
}

}  // namespace vit
