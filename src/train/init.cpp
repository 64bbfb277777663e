#include "train/init.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/parallel.h"
#include "base/random.h"
#include "ops/tensors.h"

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

bool is_convolution(const Parameter& parameter) {
  return parameter.role == ParameterRole::stem_kernel || parameter.role == ParameterRole::patch_projection;
}

Tensor paddle_weight(const Parameter& parameter, const Draw& draw) {
  if (parameter.is_bias) return draw.constant(0);
  if (is_convolution(parameter)) return draw.normal(std::sqrt(2 / static_cast<double>(parameter.fan_in)));
  return draw.truncated_normal(0.02);
}

/// The defaults of nn.Linear, nn.Conv2d and nn.MultiheadAttention.
Tensor pytorch_weight(const Parameter& parameter, const Draw& draw) {
  const ParameterRole role = parameter.role;
  if (role == ParameterRole::leading_token || role == ParameterRole::positions) return draw.normal(1);
  const bool in_attention = role == ParameterRole::qkv || role == ParameterRole::attention_output;
  if (in_attention && parameter.is_bias) return draw.constant(0);
  if (role == ParameterRole::qkv) return draw.uniform(std::sqrt(1.5 / static_cast<double>(parameter.fan_in)));
  return draw.uniform(1 / std::sqrt(parameter.fan_in));
}

Tensor timm_weight(const Parameter& parameter, const Draw& draw) {
  if (is_convolution(parameter)) return pytorch_weight(parameter, draw);
  if (parameter.is_bias) return draw.constant(0);
  return draw.normal(parameter.role == ParameterRole::leading_token ? 1e-6 : 0.02);
}

Tensor initial_weight(const Parameter& parameter, const ModelSettings& settings, int64_t seed) {
  std::string stream = parameter.name;
  // nn.TransformerEncoder copies one layer, so all its blocks start equal.
  const bool in_block = parameter.layer > 0 && parameter.layer <= settings.depth;
  if (settings.init == Init::pytorch && in_block) stream.erase(0, stream.find('.', sizeof("blocks")));
  const Draw draw(parameter, stream_key(seed, Purpose::init, hash_bytes(stream)));
  if (parameter.role == ParameterRole::norm) return draw.constant(parameter.is_bias ? 0 : 1);
  if (parameter.role == ParameterRole::layer_scale) return draw.constant(settings.layer_scale);
  switch (settings.init) {
    case Init::timm:
      return timm_weight(parameter, draw);
    case Init::paddle:
      return paddle_weight(parameter, draw);
    case Init::pytorch:
      return pytorch_weight(parameter, draw);
  }
  unreachable();
}

}  // namespace

Arrays initial_weights(const Architecture& model, int64_t seed) {
  Arrays weights;
  for (const Parameter& parameter : model.parameters) weights[parameter.name];
  parallel_for(std::ssize(model.parameters), [&](int64_t id) {
    const Parameter& parameter = model.parameters[id];
    weights.at(parameter.name) = array_of(initial_weight(parameter, model.settings, seed));
  });
  return weights;
}

}  // namespace vit
