#include "ops/model.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include "weights/parameters.h"

namespace vit {

Model::Model(Architecture architecture, const Arrays& weights, c10::Device device)
    : architecture_(std::move(architecture)) {
  for (const Parameter& parameter : architecture_.parameters) {
    // Channels last is the order in which a patch's pixels lie in the image.
    const auto format = parameter.shape.size() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
    weights_.add(at::empty(parameter.shape, at::device(device), format));
  }
  assign(weights);
}

StateDict Model::state_dict() const {
  StateDict tensors;
  for (ParameterId id = 0; id < architecture_.parameters.size(); ++id)
    tensors[architecture_.parameters[id].name] = weights_[id].detach();
  return tensors;
}

void Model::assign(const Arrays& weights) {
  const ParameterArrays arrays(architecture_, weights);
  const at::NoGradGuard no_grad;
  for (ParameterId id = 0; id < architecture_.parameters.size(); ++id) weights_[id].copy_(tensor_of(arrays[id]));
}

StateDict Model::copy_from_layer(int64_t layer) const {
  StateDict copies;
  for (ParameterId id = 0; id < architecture_.parameters.size(); ++id) {
    const Parameter& parameter = architecture_.parameters[id];
    if (parameter.layer >= layer) copies[parameter.name] = weights_[id].detach().clone();
  }
  return copies;
}

// NOLINTNEXTLINE(*-member-function-const): it writes to the weights, through their handles.
void Model::restore(const StateDict& copies) {
  const StateDict live = state_dict();
  for (const auto& [name, copy] : copies) live.at(name).copy_(copy);
}

void Model::set_head(const Tensor& weight, const Tensor& bias) {
  const at::NoGradGuard no_grad;
  const std::vector<Linear>& parts = architecture_.head.parts;
  const auto shares = weight.chunk(std::ssize(parts), 1);
  for (size_t i = 0; i < parts.size(); ++i) {
    weights_[parts[i].weight].copy_(shares[i] * std::ssize(parts));  // Their outputs are averaged.
    weights_.optional(parts[i].bias).copy_(bias);
  }
}

void Model::train_from_layer(int64_t layer) {
  for (ParameterId id = 0; id < architecture_.parameters.size(); ++id)
    weights_[id].set_requires_grad(architecture_.parameters[id].layer >= layer);
}

std::vector<ParameterId> Model::trained_parameters() const {
  std::vector<ParameterId> trained;
  for (ParameterId id = 0; id < architecture_.parameters.size(); ++id) {
    if (weights_[id].requires_grad()) trained.push_back(id);
  }
  return trained;
}

Tensor Model::outputs(const Inputs& inputs, const ops::Pass& pass, const Observer& observer) const {
  const auto run = [&](const auto& forward) {
    if (!inputs.layout) return forward.outputs(inputs.values);
    const Tokens<Tensor> tokens{inputs.values.to(at::kFloat), *inputs.layout};
    return forward.head(forward.pool(forward.blocks(tokens, inputs.first_block, architecture_.depth())));
  };
  return with_forward(pass, run, observer);
}

Tensor Model::rows_of_tokens(const Tokens<Tensor>& tokens, int64_t first_block, Stage stage,
                             const ops::Pass& pass) const {
  const at::NoGradGuard no_grad;
  return with_forward(pass, [&](const auto& forward) {
    const Tensor features =
        forward.pool(forward.blocks({tokens.values.to(at::kFloat), tokens.layout}, first_block, architecture_.depth()));
    return stage == Stage::features ? features : forward.head(features);
  });
}

Encoders Model::encoders(const ops::Pass& pass) const {
  const auto encoder = [&](int64_t width, auto stage) {
    const auto encode = [this, pass, stage](std::span<const Image> images, std::span<const int64_t> /*indices*/) {
      const at::NoGradGuard no_grad;
      const Tensor pixels = stack_images(images, device());
      return array_of(with_forward(pass, [&](const auto& forward) { return stage(forward, pixels); }));
    };
    return Encoder{width, workload(), encode};
  };
  return {
      encoder(architecture_.settings.feature_dim(),
              [](const auto& forward, const Tensor& pixels) { return forward.features(pixels); }),
      encoder(architecture_.outputs, [](const auto& forward, const Tensor& pixels) { return forward.outputs(pixels); }),
      encoder(architecture_.outputs + architecture_.settings.feature_dim(),
              [](const auto& forward, const Tensor& pixels) { return forward.outputs_and_features(pixels); })};
}

}  // namespace vit
