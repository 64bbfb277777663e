#pragma once

#include "ops/ops.h"

namespace vit::ops {

namespace plain {
Tensor embed(const Tensor& images, const Tensor& table, const Embed& layer, const Pass& pass);
Tensor attention(const Tensor& x, const Attention& layer, Queries queries, const Pass& pass);
Tensor mlp(const Tensor& x, const Mlp& layer, const Pass& pass);
void adam(const Trained& tensors, const AdamStep& step);
}  // namespace plain

namespace tuned {
Tensor embed(const Tensor& images, const Tensor& table, const Embed& layer, const Pass& pass);
Tensor attention(const Tensor& x, const Attention& layer, Queries queries, const Pass& pass);
Tensor mlp(const Tensor& x, const Mlp& layer, const Pass& pass);
Tensor embed_and_attend(const Tensor& images, const Tensor& table, const Embed& embedding, const Attention& layer,
                        const Pass& pass);
void adam(const Trained& tensors, const AdamStep& step);
}  // namespace tuned

}  // namespace vit::ops
