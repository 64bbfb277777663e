#include "model/architecture.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <numeric>

namespace vit {
namespace {

int64_t product(const std::vector<int64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

/// Adds one layer's parameters to the list.
struct Declarer {
  std::vector<Parameter>* parameters;
  int64_t layer;
  std::string prefix;
  double eps;

  ParameterId tensor(const std::string& name, std::vector<int64_t> shape, ParameterRole role, bool is_bias = false,
                     int64_t fan_in = 0) const {
    parameters->push_back({prefix + name, std::move(shape), role, is_bias, layer, fan_in});
    return parameters->size() - 1;
  }

  Linear linear(const std::string& name, const std::vector<int64_t>& shape, ParameterRole role,
                bool has_bias = true) const {
    Linear result{.outputs = shape[0], .inputs = product(shape) / shape[0]};
    result.weight = tensor(name + ".weight", shape, role, /*is_bias=*/false, result.inputs);
    if (has_bias) result.bias = tensor(name + ".bias", {shape[0]}, role, /*is_bias=*/true, result.inputs);
    return result;
  }

  Norm norm(const std::string& name, int64_t width) const {
    return {tensor(name + ".weight", {width}, ParameterRole::norm),
            tensor(name + ".bias", {width}, ParameterRole::norm, /*is_bias=*/true), eps};
  }
};

PatchEmbedding declare_embedding(const Declarer& declare, const ModelSettings& s,
                                 const PreprocessSettings& preprocess) {
  const int64_t width = s.embed_dim;
  PatchEmbedding embedding{.layout = layout_of(s),
                           .channels = s.in_channels,
                           .mean = preprocess.mean,
                           .stddev = preprocess.stddev,
                           .window = s.patch_size,
                           .leading_have_positions = s.registers == 0,  // As in timm.
                           .dropout = {s.dropout, 0}};
  const auto add_leading = [&](const char* name, int64_t count) {
    if (count > 0)
      embedding.leading_tokens.push_back(declare.tensor(name, {1, count, width}, ParameterRole::leading_token));
  };
  add_leading("cls_token", s.class_token ? 1 : 0);
  add_leading("dist_token", s.distillation_token ? 1 : 0);
  add_leading("reg_token", s.registers);
  const int64_t positions = embedding.leading_have_positions ? embedding.layout.tokens() : embedding.layout.patches;
  embedding.positions = declare.tensor("pos_embed", {1, positions, width}, ParameterRole::positions);

  int64_t channels = s.in_channels;
  while (s.stem == Stem::conv && embedding.window > 1) {
    embedding.window /= 2;
    const int64_t wider = std::max<int64_t>(16, width / embedding.window);  // Doubles as the side halves.
    const std::string name = fmt::format("patch_embed.stem.{}.", embedding.stem.size());
    embedding.stem.push_back({declare.linear(name + "conv", {wider, channels, 3, 3}, ParameterRole::stem_kernel),
                              declare.norm(name + "norm", wider)});
    channels = wider;
  }
  embedding.projection = declare.linear("patch_embed.proj", {width, channels, embedding.window, embedding.window},
                                        ParameterRole::patch_projection);
  return embedding;
}

double attention_scale(const ModelSettings& s) {
  const int64_t head_size = s.embed_dim / s.num_heads;
  return s.qk_scale > 0 ? s.qk_scale : 1 / std::sqrt(head_size);
}

Block declare_block(const Declarer& declare, const ModelSettings& s, int64_t index) {
  const int64_t width = s.embed_dim;
  const double drop_path =
      s.drop_path * static_cast<double>(index) / static_cast<double>(std::max<int64_t>(1, s.depth - 1));
  // A head that reads the class token alone needs nothing else from the last block.
  const bool class_token_only = index + 1 == s.depth && s.pool == Pool::class_token;
  auto site = static_cast<uint64_t>(declare.layer * 8);
  const auto dropout = [&](double rate) { return Dropout{rate, site++}; };
  const auto branch = [&](const char* scale_name) {
    Branch result{.dropout = dropout(s.dropout), .drop_path = dropout(drop_path)};
    if (s.layer_scale > 0) result.layer_scale = declare.tensor(scale_name, {width}, ParameterRole::layer_scale);
    return result;
  };
  return {{.norm = declare.norm("norm1", width),
           .qkv = declare.linear("attn.qkv", {3 * width, width}, ParameterRole::qkv, s.qkv_bias),
           .projection = declare.linear("attn.proj", {width, width}, ParameterRole::attention_output),
           .heads = s.num_heads,
           .scale = attention_scale(s),
           .dropout = dropout(s.attention_dropout),
           .branch = branch("ls1.gamma"),
           .queries = class_token_only ? Queries::first : Queries::all},
          {.norm = declare.norm("norm2", width),
           .up = declare.linear("mlp.fc1", {s.hidden_dim(), width}, ParameterRole::mlp_up),
           .down = declare.linear("mlp.fc2", {width, s.hidden_dim()}, ParameterRole::mlp_down),
           .activation = s.activation,
           .dropout = dropout(s.dropout),
           .branch = branch("ls2.gamma")}};
}

Block declare_attention_pool(const Declarer& declare, const ModelSettings& s, const Norm& final_norm) {
  const int64_t width = s.embed_dim;
  return {{.norm = final_norm,
           .qkv = declare.linear("kv", {2 * width, width}, ParameterRole::qkv),
           .projection = declare.linear("proj", {width, width}, ParameterRole::attention_output),
           .heads = s.num_heads,
           .scale = attention_scale(s),
           .queries = Queries::first,
           .learned_query = declare.tensor("query", {width}, ParameterRole::leading_token)},
          {.norm = declare.norm("norm", width),
           .up = declare.linear("mlp.fc1", {s.hidden_dim(), width}, ParameterRole::mlp_up),
           .down = declare.linear("mlp.fc2", {width, s.hidden_dim()}, ParameterRole::mlp_down),
           .activation = s.activation}};
}

Head declare_head(const Declarer& declare, const ModelSettings& s, int64_t outputs) {
  if (outputs == 0) return {};
  if (s.pool != Pool::distilled) return {{declare.linear("head", {outputs, s.feature_dim()}, ParameterRole::head)}};
  return {{declare.linear("head", {outputs, s.embed_dim}, ParameterRole::head),
           declare.linear("head_dist", {outputs, s.embed_dim}, ParameterRole::head)}};
}

}  // namespace

int64_t Parameter::size() const { return product(shape); }

Layout layout_of(const ModelSettings& settings) {
  const Size grid = *settings.image_size / settings.patch_size;
  return {grid.height, grid.width, settings.leading_tokens()};
}

Architecture::Architecture(const ModelSettings& model, const PreprocessSettings& preprocess, int64_t output_count)
    : settings(model), outputs(output_count) {
  const auto layer = [&](int64_t index, std::string prefix = "") {
    return Declarer{&parameters, index, std::move(prefix), model.layer_norm_eps};
  };
  embedding = declare_embedding(layer(0), model, preprocess);
  for (int64_t i = 0; i < model.depth; ++i)
    blocks.push_back(declare_block(layer(i + 1, fmt::format("blocks.{}.", i)), model, i));
  final_norm = layer(model.depth + 1).norm(model.norm_after_pool ? "fc_norm" : "norm", model.embed_dim);
  if (model.pool == Pool::attention)
    attention_pool = declare_attention_pool(layer(model.depth + 1, "attn_pool."), model, final_norm);
  head = declare_head(layer(model.depth + 1), model, outputs);
}

int64_t Architecture::parameter_count() const {
  int64_t count = 0;
  for (const Parameter& parameter : parameters) count += parameter.size();
  return count;
}

}  // namespace vit
