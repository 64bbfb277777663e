// The PyTorch tutorial's model, around nn.TransformerEncoder.

#include "weights/family.h"

namespace vit {

Family tutorial_family() {
  return {.marker = "patch_embedding.patcher.0.weight",
          .to_timm = {{"^patch_embedding.patcher.0.", "^patch_embed.proj."},
                      {"^patch_embedding.", "^"},
                      {"^encoder_layers.layers.", "^blocks."},
                      {".self_attn.in_proj_", ".attn.qkv."},
                      {".self_attn.out_proj.", ".attn.proj."},
                      {".linear1.", ".mlp.fc1."},
                      {".linear2.", ".mlp.fc2."},
                      {"^MLP.0.", "^norm."},
                      {"^MLP.1.", "^head."}},
          .usual_settings = [](const ModelSettings&) { return Assumptions{{"model.layer_norm_eps", 1e-5}}; },
          .unknowable = {{"model.num_heads", "N"}, {"model.activation", "relu or gelu"}}};
}

}  // namespace vit
