#include "ops/ops.h"

#include "kernels/cpu.h"
#include "ops/versions.h"

namespace vit::ops {

bool is_tuned(c10::Device device, const Pass& pass) {
  return device.is_cpu() && !pass.plain_only && (pass.precision != Precision::bf16 || kernels::has_native_bf16());
}

Tensor sent(const Tensor& tensor, c10::Device device) {
  return (device.is_cuda() ? tensor.pin_memory() : tensor).to(device, /*non_blocking=*/true);
}

Tensor embed(const Tensor& images, const Tensor& table, const Embed& layer, const Pass& pass) {
  return (is_tuned(images.device(), pass) ? tuned::embed : plain::embed)(images, table, layer, pass);
}

Tensor attention(const Tensor& x, const Attention& layer, Queries queries, const Pass& pass) {
  return (is_tuned(x.device(), pass) ? tuned::attention : plain::attention)(x, layer, queries, pass);
}

Tensor embed_and_attend(const Tensor& images, const Tensor& table, const Embed& embedding, const Attention& layer,
                        const Pass& pass) {
  if (is_tuned(images.device(), pass) && embedding.stem.empty())
    return tuned::embed_and_attend(images, table, embedding, layer, pass);
  return attention(embed(images, table, embedding, pass), layer, Queries::first, pass);
}

Tensor mlp(const Tensor& x, const Mlp& layer, const Pass& pass) {
  return (is_tuned(x.device(), pass) ? tuned::mlp : plain::mlp)(x, layer, pass);
}

void adam(const Trained& tensors, const AdamStep& step, const Pass& pass) {
  (step.decoupled && is_tuned(tensors.weights[0].device(), pass) ? tuned::adam : plain::adam)(tensors, step);
}

}  // namespace vit::ops
