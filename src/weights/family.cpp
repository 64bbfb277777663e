#include "weights/family.h"

#include "base/error.h"

namespace vit {
namespace {

Family family_of(const Arrays& weights) {
  for (const Family& family : {timm_family(), transformers_family(), torchvision_family(), tutorial_family()}) {
    if (std::ranges::any_of(weights, [&](const auto& entry) { return entry.first.ends_with(family.marker); }))
      return family;
  }
  fail("it is not a ViT of a supported family (Hugging Face ViT, DeiT or DINOv2, timm, torchvision){}",
       weights.empty() ? ": it holds no tensors" : ": its first tensor is " + weights.begin()->first);
}

/// Training scripts nest the weights in a dictionary, and wrappers add to their names.
Arrays unwrapped(Arrays weights) {
  for (const auto* prefix : {"state_dict/", "model_state_dict/", "model/", "module.", "_orig_mod.", "model."}) {
    if (Arrays inner = under(weights, prefix); !inner.empty()) weights = std::move(inner);
  }
  return weights;
}

void join_qkv(Arrays& weights) {
  for (int64_t block = 0; weights.contains(fmt::format("blocks.{}.attn.query.weight", block)); ++block) {
    for (const auto* kind : {"weight", "bias"}) {
      const auto name = [&](const char* part) { return fmt::format("blocks.{}.attn.{}.{}", block, part, kind); };
      if (!weights.contains(name("query")) || !weights.contains(name("key")) || !weights.contains(name("value")))
        continue;
      const auto take = [&](const char* part) { return weights.extract(name(part)).mapped(); };
      weights[name("qkv")] = concatenate({take("query"), take("key"), take("value")}, 0);
    }
  }
}

}  // namespace

RenamedWeights to_timm_names(Arrays weights) {
  weights = unwrapped(std::move(weights));
  RenamedWeights result{family_of(weights)};
  for (const auto& [original, tensor] : weights) {
    const std::string name = renamed(original, result.family.to_timm);
    if (name != "mask_token" && !name.starts_with("pooler.")) result.weights[name] = tensor;
  }
  join_qkv(result.weights);
  return result;
}

std::string renamed(const std::string& name, const Renames& renames) {
  std::string marked = "^" + name;
  for (const auto& [from, to] : renames) {
    if (const size_t at = marked.find(from); at != std::string::npos) marked.replace(at, from.size(), to);
  }
  return marked.substr(1);
}

Assumptions normalization(bool imagenet) {
  return {{"preprocess.mean", imagenet ? Json{0.485, 0.456, 0.406} : Json(0.5)},
          {"preprocess.std", imagenet ? Json{0.229, 0.224, 0.225} : Json(0.5)}};
}

Assumptions centre_crop(double fraction, const char* interpolation) {
  return {{"preprocess.resize", "crop"},
          {"preprocess.crop_rounding", "even"},
          {"preprocess.crop_fraction", fraction},
          {"preprocess.interpolation", interpolation}};
}

}  // namespace vit
