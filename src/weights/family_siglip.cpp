// Hugging Face's SigLIP, and SigLIP 2 at a fixed size: the image tower.

#include <numeric>

#include "weights/family.h"
#include "weights/positions.h"

namespace vit {
namespace {

/// The pooling's query is the same for every image, so only its projection is kept.
void fold_query(Arrays& weights) {
  const Array probe = required(weights, "attn_pool.probe", 3);
  const int64_t width = probe.size();
  const Array weight = required(weights, "attn_pool.qkv.weight", 2).reshaped({3 * width, width});
  const Array bias = required(weights, "attn_pool.qkv.bias", 1).reshaped({3 * width});
  std::vector<float> query(width);
  for (int64_t i = 0; i < width; ++i)
    query[i] =
        std::inner_product(probe.floats().begin(), probe.floats().end(), weight.row(i).begin(), bias.floats()[i]);
  std::erase_if(weights, [](const auto& entry) {
    return entry.first.starts_with("attn_pool.qkv.") || entry.first == "attn_pool.probe";
  });
  weights["attn_pool.query"] = {{width}, std::move(query)};
  weights["attn_pool.kv.weight"] = weight.slice(0, width, 3 * width);
  weights["attn_pool.kv.bias"] = bias.slice(0, width, 3 * width);
}

void convert(Arrays& weights) {
  // transformers' classifier reads the mean of the patches, and leaves the pooling unused.
  const bool classifies = weights.contains("head.weight");
  std::erase_if(weights, [&](const auto& entry) {
    const std::string& name = entry.first;
    return name.starts_with("text_model.") || name.starts_with("logit_") ||
           (classifies && name.starts_with("attn_pool."));
  });
  const Array positions = required(weights, "pos_embed", 2);
  weights["pos_embed"] = positions.reshaped({1, positions.size(0), positions.size(1)});
  if (weights.contains("attn_pool.probe")) fold_query(weights);
}

}  // namespace

Family siglip_family() {
  return {.marker = "embeddings.patch_embedding.weight",
          .to_timm = {{"^embeddings.patch_embedding.", "^patch_embed.proj."},
                      {"^embeddings.position_embedding.weight", "^pos_embed"},
                      {"^encoder.layers.", "^blocks."},
                      {".layer_norm1.", ".norm1."},
                      {".layer_norm2.", ".norm2."},
                      {".self_attn.q_proj.", ".attn.query."},
                      {".self_attn.k_proj.", ".attn.key."},
                      {".self_attn.v_proj.", ".attn.value."},
                      {".self_attn.out_proj.", ".attn.proj."},
                      {"^post_layernorm.", "^norm."},
                      {"^final_layer_norm.", "^norm."},
                      {"^head.probe", "^attn_pool.probe"},
                      {"^head.attention.in_proj_", "^attn_pool.qkv."},
                      {"^head.attention.out_proj.", "^attn_pool.proj."},
                      {"^head.layernorm.", "^attn_pool.norm."},
                      {"^head.mlp.", "^attn_pool.mlp."}},
          .usual_settings =
              [](const ModelSettings&) {
                return Assumptions{{"model.layer_norm_eps", 1e-6},
                                   {"model.activation", "gelu_tanh"},
                                   {"model.position_resize", "plain"}} +
                       normalization(/*imagenet=*/false);
              },
          .convert = convert};
}

}  // namespace vit
