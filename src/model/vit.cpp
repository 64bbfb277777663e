#include "model/vit.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace vit {

Tensor Vit::features(const Tensor& images, const ops::Pass& pass) const {
  if (queries(0) == ops::Queries::all) return pool(blocks(embed(images, pass), 0, settings_.depth, pass));
  // The first block is also the last, so only its attention ever reads the patches.
  const Block& block = blocks_[0];
  return pool(ops::mlp(ops::embed_and_attend(images, token_table(), embed_, block.attention, pass), block.mlp, pass));
}

Tensor Vit::embed(const Tensor& images, const ops::Pass& pass) const {
  return ops::embed(images, token_table(), embed_, pass);
}

Tensor Vit::token_table() const {
  std::vector<Tensor> leading;
  for (const Tensor& token : {class_token_, distillation_token_, registers_}) {
    if (token.defined()) leading.push_back(token);
  }
  Tensor table = positions_;
  if (registers_.defined()) {
    leading.push_back(positions_);
    table = at::cat(leading, 1);
  } else if (!leading.empty()) {
    table = positions_ + at::constant_pad_nd(at::cat(leading, 1), {0, 0, 0, settings_.patches()});
  }
  return table.squeeze(0);
}

Tensor Vit::blocks(Tensor tokens, int64_t first, int64_t end, const ops::Pass& pass) const {
  for (int64_t i = first; i < end; ++i) {
    if (pass.on_gradients && tokens.requires_grad())
      tokens.register_hook([tell = pass.on_gradients, i](const Tensor&) { tell(i + 1); });
    tokens = ops::attention(tokens, blocks_[i].attention, queries(i), pass);
    tokens = ops::mlp(tokens, blocks_[i].mlp, pass);
  }
  return tokens;
}

ops::Queries Vit::queries(int64_t block) const {
  // A head that reads the class token alone needs nothing else from the last block.
  return block + 1 == settings_.depth && settings_.pool == Pool::class_token ? ops::Queries::first : ops::Queries::all;
}

Tensor Vit::pool(const Tensor& tokens) const {
  const Tensor x = settings_.norm_after_pool ? tokens : ops::layer_norm(tokens, norm_);
  const auto patch_mean = [&] { return x.slice(1, settings_.prefix_tokens()).mean(1); };
  Tensor pooled;
  switch (settings_.pool) {
    case Pool::class_token:
      pooled = x.select(1, 0);
      break;
    case Pool::mean:
      pooled = patch_mean();
      break;
    case Pool::class_and_mean:
      pooled = at::cat({x.select(1, 0), patch_mean()}, 1);
      break;
    case Pool::distilled:
      pooled = x.slice(1, 0, 2).flatten(1);
      break;
  }
  return settings_.norm_after_pool ? ops::layer_norm(pooled, norm_) : pooled;
}

std::pair<Tensor, Tensor> Vit::head_as_one() const {
  if (settings_.pool != Pool::distilled) return {head_.weight, head_.bias};
  return {at::cat({head_.weight, distillation_head_.weight}, 1) / 2, (head_.bias + distillation_head_.bias) / 2};
}

Tensor Vit::head(const Tensor& features) const {
  const auto [weight, bias] = head_as_one();
  return at::linear(features, weight, bias);
}

Vit::Vit(const ModelSettings& settings, const PreprocessSettings& preprocess, int64_t classes)
    : settings_(settings), blocks_(settings.depth) {
  declare_embedding(preprocess);
  for (int64_t i = 0; i < settings.depth; ++i) declare_block(i);
  layer_ = settings.depth + 1;
  declare(norm_, settings.norm_after_pool ? "fc_norm" : "norm", settings.embed_dim);
  if (classes == 0) return;
  if (settings.pool == Pool::distilled) {
    declare(head_, "head", {classes, settings.embed_dim});
    declare(distillation_head_, "head_dist", {classes, settings.embed_dim});
  } else {
    declare(head_, "head", {classes, settings.feature_dim()});
  }
}

void Vit::declare_embedding(const PreprocessSettings& preprocess) {
  const ModelSettings& s = settings_;
  const int64_t width = s.embed_dim;
  if (s.class_token) declare(class_token_, "cls_token", {1, 1, width}, ParameterKind::token);
  if (s.distillation_token) declare(distillation_token_, "dist_token", {1, 1, width}, ParameterKind::token);
  if (s.registers > 0) declare(registers_, "reg_token", {1, s.registers, width}, ParameterKind::token);
  declare(positions_, "pos_embed", {1, s.positions(), width}, ParameterKind::token);

  embed_.mean = preprocess.mean;
  embed_.stddev = preprocess.stddev;
  embed_.dropout = {s.dropout, 0};
  int64_t channels = s.in_channels;
  int64_t patch = s.patch_size;
  if (s.stem == Stem::conv) embed_.stem.resize(std::countr_zero(static_cast<uint64_t>(patch)));
  for (size_t i = 0; i < embed_.stem.size(); ++i) {
    patch /= 2;
    const int64_t wider = std::max<int64_t>(16, width / patch);  // Doubles as the side halves.
    declare(embed_.stem[i].kernel, fmt::format("patch_embed.stem.{}.conv", i), {wider, channels, 3, 3});
    declare(embed_.stem[i].norm, fmt::format("patch_embed.stem.{}.norm", i), wider);
    channels = wider;
  }
  declare(embed_.projection, "patch_embed.proj", {width, channels, patch, patch});
}

void Vit::declare_block(int64_t index) {
  const ModelSettings& s = settings_;
  const int64_t width = s.embed_dim;
  const std::string prefix = fmt::format("blocks.{}.", index);
  const double drop_path =
      s.drop_path * static_cast<double>(index) / static_cast<double>(std::max<int64_t>(1, s.depth - 1));
  layer_ = index + 1;
  auto site = static_cast<uint64_t>(layer_ * 8);
  const auto declare_branch = [&](ops::Branch& branch, const char* name) {
    branch.dropout = {s.dropout, site++};
    branch.drop_path = {drop_path, site++};
    if (s.layer_scale > 0) declare(branch.layer_scale, prefix + name, {width}, ParameterKind::layer_scale);
  };

  ops::Attention& attention = blocks_[index].attention;
  const int64_t head_size = width / s.num_heads;
  attention.heads = s.num_heads;
  attention.scale = s.qk_scale > 0 ? s.qk_scale : 1 / std::sqrt(head_size);
  attention.dropout = {s.attention_dropout, site++};
  declare(attention.norm, prefix + "norm1", width);
  declare(attention.qkv, prefix + "attn.qkv", {3 * width, width}, s.qkv_bias);
  declare(attention.projection, prefix + "attn.proj", {width, width});
  declare_branch(attention.branch, "ls1.gamma");

  ops::Mlp& mlp = blocks_[index].mlp;
  mlp.activation = s.activation;
  mlp.down.fragile = 6 * (s.depth - index) <= s.depth;  // The last sixth of the blocks.
  mlp.dropout = {s.dropout, site++};
  declare(mlp.norm, prefix + "norm2", width);
  declare(mlp.up, prefix + "mlp.fc1", {s.hidden_dim(), width});
  declare(mlp.down, prefix + "mlp.fc2", {width, s.hidden_dim()});
  declare_branch(mlp.branch, "ls2.gamma");
}

void Vit::declare(Tensor& tensor, const std::string& name, std::vector<int64_t> shape, ParameterKind kind,
                  int64_t fan_in) {
  parameters_.push_back({name, std::move(shape), kind, layer_, fan_in, &tensor});
}

void Vit::declare(ops::Linear& linear, const std::string& name, const std::vector<int64_t>& shape, bool bias) {
  const int64_t fan_in = c10::multiply_integers(shape) / shape[0];
  declare(linear.weight, name + ".weight", shape, shape.size() == 4 ? ParameterKind::kernel : ParameterKind::matrix,
          fan_in);
  if (bias) declare(linear.bias, name + ".bias", {shape[0]}, ParameterKind::bias, fan_in);
}

void Vit::declare(ops::Norm& norm, const std::string& name, int64_t width) {
  norm.eps = settings_.layer_norm_eps;
  declare(norm.weight, name + ".weight", {width}, ParameterKind::norm_weight);
  declare(norm.bias, name + ".bias", {width}, ParameterKind::norm_bias);
}

int64_t Vit::parameter_count() const {
  int64_t count = 0;
  for (const Parameter& parameter : parameters_) count += c10::multiply_integers(parameter.shape);
  return count;
}

void Vit::load(const StateDict& weights, c10::Device device) {
  std::map<std::string, std::vector<std::string>> faults;
  StateDict surplus = weights;
  for (const Parameter& parameter : parameters_) {
    const auto found = surplus.extract(parameter.name);
    if (found.empty()) {
      faults["missing"].push_back(parameter.name);
    } else if (found.mapped().sizes() != at::IntArrayRef(parameter.shape)) {
      faults["wrong shape"].push_back(
          fmt::format("{} is {}, not {}", parameter.name, found.mapped().sizes().vec(), parameter.shape));
    }
  }
  for (const auto& [name, tensor] : surplus) faults["surplus"].push_back(name);
  if (!faults.empty()) {
    std::string message = "the weights do not fit the model";
    for (const auto& [fault, names] : faults) message += fmt::format("; {}: {}", fault, first_few(names));
    throw Error(message);
  }

  const at::NoGradGuard no_grad;
  for (const Parameter& parameter : parameters_) {
    const Tensor& value = weights.at(parameter.name);
    if (parameter.tensor->defined()) {
      parameter.tensor->copy_(value);  // Optimisers hold on to the tensors.
      continue;
    }
    // Channels last is the order in which a patch's pixels lie in the image.
    const auto format = value.dim() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
    *parameter.tensor = value.to(device, at::kFloat).contiguous(format).tensor_data();
  }
}

StateDict Vit::state_dict() const {
  StateDict weights;
  for (const Parameter& parameter : parameters_) weights[parameter.name] = parameter.tensor->detach();
  return weights;
}

StateDict clone(const StateDict& tensors) {
  StateDict copy;
  for (const auto& [name, tensor] : tensors) copy[name] = tensor.clone();
  return copy;
}

// NOLINTNEXTLINE(readability-make-member-function-const): a const Tensor can still be written to.
void Vit::set_head(const Tensor& weight, const Tensor& bias) {
  const at::NoGradGuard no_grad;
  head_.bias.copy_(bias);
  if (settings_.pool != Pool::distilled) {
    head_.weight.copy_(weight);
    return;
  }
  const auto halves = weight.chunk(2, 1);
  head_.weight.copy_(2 * halves[0]);
  distillation_head_.weight.copy_(2 * halves[1]);
  distillation_head_.bias.copy_(bias);
}

void Vit::train_from_layer(int64_t layer) {
  for (const Parameter& parameter : parameters_) parameter.tensor->set_requires_grad(parameter.layer >= layer);
}

}  // namespace vit
