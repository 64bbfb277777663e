#include "weights/family.h"

#include <regex>

#include "base/error.h"
#include "base/text.h"

namespace vit {
namespace {

Family family_of(const Arrays& weights) {
  for (const Family& family :
       {timm_family(), transformers_family(), siglip_family(), torchvision_family(), tutorial_family()}) {
    if (std::ranges::any_of(weights, [&](const auto& entry) { return entry.first.ends_with(family.marker); }))
      return family;
  }
  fail("it is not a ViT of a supported family (Hugging Face ViT, DeiT, DINOv2 or SigLIP, timm, torchvision){}",
       weights.empty() ? ": it holds no tensors" : ": its first tensor is " + weights.begin()->first);
}

/// What stands before each model's names: a file may hold several, such as a moving average beside the weights.
std::vector<std::string> prefixes_of(const Arrays& weights, std::string_view marker) {
  std::vector<std::string> prefixes;
  for (const auto& [name, tensor] : weights) {
    if (name.ends_with(marker)) prefixes.push_back(name.substr(0, name.size() - marker.size()));
  }
  const auto is_secondary = [](const std::string& prefix) {
    return std::regex_search(prefix, std::regex("(^|[_./])(ema|optimizer|callbacks)", std::regex::icase));
  };
  if (!std::ranges::all_of(prefixes, is_secondary)) std::erase_if(prefixes, is_secondary);
  for (const auto* usual : {"state_dict/", "model_state_dict/", "model/"}) {
    const auto is_usual = [&](const std::string& prefix) { return prefix.starts_with(usual); };
    if (std::ranges::any_of(prefixes, is_usual)) std::erase_if(prefixes, std::not_fn(is_usual));
  }
  return prefixes;
}

/// Training scripts nest the weights in a dictionary, and wrappers add to their names. A wrapper's own head, which lies
/// beside the backbone, loses as much of the prefix as it has.
Arrays unwrapped(const Arrays& weights, std::string_view marker) {
  const std::vector<std::string> prefixes = prefixes_of(weights, marker);
  if (prefixes.size() > 1) fail("it holds several models ({}); save the state_dict() of one", first_few(prefixes));
  const std::string& prefix = prefixes[0];
  const std::string dictionary = prefix.substr(0, prefix.rfind('/') + 1);
  const std::regex not_the_model("(^|[_.])(ema|criterion|loss|metrics?)[_.]", std::regex::icase);
  Arrays result;
  for (const auto& [name, tensor] : under(weights, dictionary)) {
    const std::string_view wrappers = std::string_view(prefix).substr(dictionary.size());
    const auto shared = static_cast<size_t>(std::ranges::mismatch(wrappers, name).in1 - wrappers.begin());
    const std::string own = name.substr(wrappers.substr(0, shared).rfind('.') + 1);
    if (!own.contains('/') && !std::regex_search(own, not_the_model)) result[own] = tensor;
  }
  return result;
}

/// Scripts replace the head with a layer of their own, often behind a dropout.
void find_head(Arrays& weights) {
  const std::regex head(R"(((heads?|classifier|fc|linear)(\.(\d+|fc|head))*\.)weight)");
  std::vector<std::string> layers;
  for (const auto& [name, tensor] : weights) {
    if (std::smatch match; std::regex_match(name, match, head)) layers.push_back(match[1]);
  }
  if (layers.size() != 1) return;  // Strict loading lists the layers of a deeper head.
  for (const auto* kind : {"weight", "bias"}) {
    if (auto entry = weights.extract(layers[0] + kind)) weights[std::string("head.") + kind] = entry.mapped();
  }
}

}  // namespace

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

RenamedWeights to_timm_names(const Arrays& weights) {
  RenamedWeights result{family_of(weights)};
  for (const auto& [original, tensor] : unwrapped(weights, result.family.marker)) {
    const std::string name = renamed(original, result.family.to_timm);
    if (name != "mask_token" && !name.starts_with("pooler.")) result.weights[name] = tensor;
  }
  join_qkv(result.weights);
  find_head(result.weights);
  if (result.family.convert != nullptr) result.family.convert(result.weights);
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
