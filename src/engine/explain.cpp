// A patch's evidence is how far the class's log-odds would fall, to first order, if its token were replaced by the
// picture's mean token before one of the last blocks. Earlier tokens give noisier maps, at more cost.

#include "engine/explain.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/autograd.h>

#include "data/encode.h"
#include "engine/inference.h"
#include "engine/scores.h"
#include "kernels/cpu.h"

namespace vit {
namespace {

constexpr int64_t kBlocks = 2;
constexpr int64_t kPictureSide = 640;

/// A ViT gathers what it has found in a few background tokens. Blurring the roots keeps those from outshining a region.
Tensor smoothed(const Tensor& heat, int64_t grid) {
  const Tensor roots = heat.sqrt().view({1, grid, grid});
  return (roots + at::avg_pool2d(roots, 3, 1, 1, /*ceil_mode=*/false, /*count_include_pad=*/false)).square();
}

}  // namespace

Evidence find_evidence(const Predictor& predictor, const Image& picture, int64_t class_index) {
  const Vit& model = predictor.model;
  const ModelSettings& shape = model.settings();
  ops::Pass pass = predictor.runtime.pass();
  if (pass.precision == ops::Precision::int8)  // Which has no gradients.
    pass.precision = kernels::has_native_bf16() ? ops::Precision::bf16 : ops::Precision::fp32;

  const at::AutoGradMode with_gradients(true);
  const int64_t first = std::max<int64_t>(0, shape.depth - kBlocks);
  const std::array input{predictor.preprocessor.from_rgb(picture)};
  Tensor tokens = model.blocks(model.embed(stack_images(input).to(model.device()), pass), 0, first, pass);
  tokens.set_requires_grad(true);
  std::vector<Tensor> layers;
  for (int64_t i = first; i < shape.depth; ++i) tokens = model.blocks(layers.emplace_back(tokens), i, i + 1, pass);
  const Tensor logits = model.head(model.pool(tokens))[0] / predictor.checkpoint.temperature;
  const Tensor others = at::cat({logits.slice(0, 0, class_index), logits.slice(0, class_index + 1)});
  const auto slopes = torch::autograd::grad({logits[class_index] - others.logsumexp(0)}, layers);

  Tensor heat = at::zeros({shape.patches()});
  for (size_t i = 0; i < layers.size(); ++i) {
    const Tensor patches = layers[i].detach()[0].slice(0, shape.prefix_tokens());
    heat += ((patches - patches.mean(0)) * slopes[i][0].slice(0, shape.prefix_tokens())).sum(1).clamp_min(0).cpu();
  }
  heat = smoothed(heat, shape.grid()).view({1, -1});
  heat /= heat.max().clamp_min(1e-30);
  const auto values = row_of(heat, 0);
  return {shrunk_to(picture, kPictureSide),
          predictor.preprocessor.view_of(picture),
          shape.grid(),
          {values.begin(), values.end()}};
}

}  // namespace vit
