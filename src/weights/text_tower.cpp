#include "weights/text_tower.h"

#include <cmath>

#include "base/error.h"
#include "weights/family.h"
#include "weights/folder_config.h"
#include "weights/import.h"
#include "weights/positions.h"

namespace vit {

std::optional<TextTower> read_text_tower(const Arrays& tensors, const fs::path& folder) {
  Config config;
  if (!tensors.contains("logit_scale") || !fs::exists(folder / "config.json") || !read_text_config(folder, config))
    return std::nullopt;
  constexpr auto kVocabulary = "embeddings.token_embedding.weight";
  const Renames renames = siglip_family().to_timm;
  Arrays weights;
  for (const auto& [name, tensor] : under(tensors, "text_model.")) weights[renamed(name, renames)] = tensor;
  join_qkv(weights);
  TextTower tower{.vocabulary = required(weights, kVocabulary, 2),
                  .positions = required(weights, "pos_embed", 2),
                  .logit_scale = std::exp(required(tensors, "logit_scale", 1).reshaped({1}).floats()[0]),
                  .logit_bias = required(tensors, "logit_bias", 1).reshaped({1}).floats()[0]};
  const int64_t tokens = tower.positions.size(0);
  const int64_t width = tower.positions.size(1);
  if (tokens < 2 || tower.vocabulary.size(1) != width) fail("its text embeddings do not fit each other");

  weights.erase(kVocabulary);
  weights["cls_token"] = Array::full({1, 1, width}, 0);
  weights["pos_embed"] = Array::full({1, tokens, width}, 0);
  weights["patch_embed.proj.weight"] = Array::full({width, 1, 1, 1}, 0);
  weights["patch_embed.proj.bias"] = Array::full({width}, 0);
  read_shapes(weights, config);
  tower.settings = config.settings.model;
  tower.settings.pool = Pool::class_token;
  tower.settings.image_size = Size(1, tokens - 1);
  if (width % tower.settings.num_heads != 0) fail("its text tower's heads do not divide its width");
  tower.weights = std::move(weights);
  return tower;
}

}  // namespace vit
