#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include <cmath>
#include <numbers>

#include "base/parallel.h"
#include "base/random.h"
#include "model/vit.h"

namespace vit {
namespace {

class Draw {
 public:
  Draw(const Parameter& parameter, uint64_t key)
      : shape_(parameter.shape), generator_(at::detail::createCPUGenerator(key)) {}

  Tensor constant(double value) const { return at::full(shape_, value, at::kFloat); }
  Tensor uniform(double bound) const { return at::empty(shape_).uniform_(-bound, bound, generator_); }
  Tensor normal(double deviation) const { return at::empty(shape_).normal_(0, deviation, generator_); }

  /// Cut at two deviations, as Paddle's is.
  Tensor truncated_normal(double deviation) const {
    return uniform(std::erf(std::numbers::sqrt2)).erfinv_().mul_(deviation * std::numbers::sqrt2);
  }

 private:
  std::vector<int64_t> shape_;
  at::Generator generator_;
};

Tensor paddle_weight(const Parameter& parameter, const Draw& draw) {
  if (parameter.kind == ParameterKind::bias) return draw.constant(0);
  if (parameter.kind == ParameterKind::kernel) return draw.normal(std::sqrt(2 / static_cast<double>(parameter.fan_in)));
  return draw.truncated_normal(0.02);
}

/// The defaults of nn.Linear, nn.Conv2d and nn.MultiheadAttention.
Tensor pytorch_weight(const Parameter& parameter, const Draw& draw) {
  if (parameter.kind == ParameterKind::token) return draw.normal(1);
  if (parameter.name.ends_with("qkv.weight"))
    return draw.uniform(std::sqrt(1.5 / static_cast<double>(parameter.fan_in)));
  if (parameter.name.ends_with("qkv.bias") || parameter.name.ends_with("attn.proj.bias")) return draw.constant(0);
  return draw.uniform(1 / std::sqrt(parameter.fan_in));
}

Tensor timm_weight(const Parameter& parameter, const Draw& draw) {
  if (parameter.name.starts_with("patch_embed")) return pytorch_weight(parameter, draw);
  if (parameter.kind == ParameterKind::bias) return draw.constant(0);
  return draw.normal(parameter.name.ends_with("_token") ? 1e-6 : 0.02);
}

Tensor initial_weight(const Parameter& parameter, const ModelSettings& settings, int64_t seed) {
  std::string stream = parameter.name;
  // nn.TransformerEncoder copies one layer, so all its blocks start equal.
  if (settings.init == Init::pytorch && stream.starts_with("blocks."))
    stream.erase(0, stream.find('.', sizeof("blocks")));
  const Draw draw(parameter, stream_key(seed, Purpose::init, hash_bytes(stream)));
  if (parameter.kind == ParameterKind::norm_weight) return draw.constant(1);
  if (parameter.kind == ParameterKind::norm_bias) return draw.constant(0);
  if (parameter.kind == ParameterKind::layer_scale) return draw.constant(settings.layer_scale);
  if (settings.init == Init::paddle) return paddle_weight(parameter, draw);
  return settings.init == Init::pytorch ? pytorch_weight(parameter, draw) : timm_weight(parameter, draw);
}

}  // namespace

StateDict initial_weights(const Vit& model, int64_t seed, int64_t from_layer) {
  StateDict weights;
  std::vector<const Parameter*> wanted;
  for (const Parameter& parameter : model.parameters()) {
    if (parameter.layer < from_layer) continue;
    wanted.push_back(&parameter);
    weights[parameter.name];
  }
  parallel_for(std::ssize(wanted),
               [&](int64_t i) { weights.at(wanted[i]->name) = initial_weight(*wanted[i], model.settings(), seed); });
  return weights;
}

}  // namespace vit
