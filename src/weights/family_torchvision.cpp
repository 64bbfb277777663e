// torchvision's VisionTransformer.

#include "weights/family.h"

namespace vit {

Family torchvision_family() {
  return {.marker = "conv_proj.weight",
          .to_timm = {{"^conv_proj.", "^patch_embed.proj."},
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
                      {"^heads.head.", "^head."}},
          .usual_settings = [](const ModelSettings&) {
            return Assumptions{{"model.layer_norm_eps", 1e-6}, {"model.position_resize", "corners"}} +
                   normalization(/*imagenet=*/true) + centre_crop(0.875, "bilinear");
          }};
}

}  // namespace vit
