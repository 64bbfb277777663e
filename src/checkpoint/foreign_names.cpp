#include "checkpoint/foreign_names.h"

#include <ATen/ATen.h>

#include "base/error.h"
#include "checkpoint/tensor_file.h"

namespace vit {
namespace {

/// Substrings and what replaces them, in order. `^` marks the start of a name.
using Rules = std::vector<std::pair<std::string_view, std::string_view>>;

/// As transformers saves them. These also serve in reverse.
Rules saved_names(bool dinov2) {
  Rules rules{{"^embeddings.patch_embeddings.projection.", "^patch_embed.proj."},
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

std::string renamed(const std::string& original, const Rules& rules) {
  std::string name = "^" + original;
  for (const auto& [from, to] : rules) {
    if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  }
  return name.substr(1);
}

Rules rules_for(Naming naming) {
  switch (naming) {
    case Naming::transformers: {
      Rules rules{{"^vit.", "^"},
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
      std::ranges::copy(saved_names(false), std::back_inserter(rules));
      return rules;
    }
    case Naming::torchvision:
      return {{"^conv_proj.", "^patch_embed.proj."},
              {"^class_token", "^cls_token"},
              {"^encoder.pos_embedding", "^pos_embed"},
              {"^encoder.layers.encoder_layer_", "^blocks."},
              {".ln_1.", ".norm1."},
              {".ln_2.", ".norm2."},
              {".self_attention.in_proj_", ".attn.qkv."},
              {".self_attention.out_proj.", ".attn.proj."},
              {".mlp.0.", ".mlp.fc1."},
              {".mlp.3.", ".mlp.fc2."},
              {".mlp.linear_", ".mlp.fc"},
              {"^encoder.ln.", "^norm."},
              {"^heads.head.", "^head."}};
    case Naming::tutorial:
      return {{"^patch_embedding.patcher.0.", "^patch_embed.proj."},
              {"^patch_embedding.", "^"},
              {"^encoder_layers.layers.", "^blocks."},
              {".self_attn.in_proj_", ".attn.qkv."},
              {".self_attn.out_proj.", ".attn.proj."},
              {".linear1.", ".mlp.fc1."},
              {".linear2.", ".mlp.fc2."},
              {"^MLP.0.", "^norm."},
              {"^MLP.1.", "^head."}};
    case Naming::timm:
      break;
  }
  return {};
}

Naming naming_of(const StateDict& weights) {
  for (const auto& [name, tensor] : weights) {
    if (name.ends_with("embeddings.patch_embeddings.projection.weight")) return Naming::transformers;
    if (name == "conv_proj.weight") return Naming::torchvision;
    if (name == "patch_embedding.patcher.0.weight") return Naming::tutorial;
    if (name == "patch_embed.proj.weight") return Naming::timm;
  }
  fail("it is not a ViT of a supported family (Hugging Face ViT, DeiT or DINOv2, timm, torchvision){}",
       weights.empty() ? ": it holds no tensors" : ": its first tensor is " + weights.begin()->first);
}

/// Training scripts nest the weights in a dictionary, and wrappers add to their names.
StateDict unwrapped(StateDict weights) {
  for (const auto* prefix : {"state_dict/", "model_state_dict/", "model/", "module.", "_orig_mod.", "model."}) {
    if (StateDict inner = under(weights, prefix); !inner.empty()) weights = std::move(inner);
  }
  return weights;
}

void join_qkv(StateDict& weights) {
  for (int64_t block = 0; weights.contains(fmt::format("blocks.{}.attn.query.weight", block)); ++block) {
    for (const auto* kind : {"weight", "bias"}) {
      const auto name = [&](const char* part) { return fmt::format("blocks.{}.attn.{}.{}", block, part, kind); };
      if (!weights.contains(name("query")) || !weights.contains(name("key")) || !weights.contains(name("value")))
        continue;
      const auto take = [&](const char* part) { return weights.extract(name(part)).mapped(); };
      weights[name("qkv")] = at::cat({take("query"), take("key"), take("value")});
    }
  }
}

}  // namespace

RenamedWeights to_timm_names(StateDict weights) {
  weights = unwrapped(std::move(weights));
  RenamedWeights result{naming_of(weights)};
  const Rules rules = rules_for(result.naming);
  for (const auto& [original, tensor] : weights) {
    const std::string name = renamed(original, rules);
    if (name != "mask_token" && !name.starts_with("pooler.")) result.weights[name] = tensor;
  }
  join_qkv(result.weights);
  return result;
}

StateDict to_transformers_names(const StateDict& weights, const std::string& family) {
  Rules rules{{"^fc_norm.", "^norm."}};
  if (family == "deit") rules.emplace_back("^head.", "^cls_classifier.");
  for (const auto& [theirs, ours] : saved_names(family.starts_with("dinov2"))) rules.emplace_back(ours, theirs);
  StateDict result;
  for (const auto& [original, tensor] : weights) {
    const std::string name = (original.starts_with("head") ? "" : family + ".") + renamed(original, rules);
    if (name.find(".qkv.") == std::string::npos) {
      result[name] = tensor;
      continue;
    }
    const auto thirds = tensor.chunk(3);
    auto third = thirds.begin();
    for (const auto* part : {".query.", ".key.", ".value."}) result[renamed(name, {{".qkv.", part}})] = *third++;
  }
  return result;
}

}  // namespace vit
