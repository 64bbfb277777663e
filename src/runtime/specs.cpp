#include "runtime/specs.h"

#include <utility>

namespace vit {
namespace {

kernels::Parameter optional_parameter(Bindings& bindings, std::optional<ParameterId> id) {
  return id ? bindings.parameter(*id) : kernels::Parameter();
}

kernels::Linear linear_spec(Bindings& bindings, const Linear& layer, Packing packing = Packing::both) {
  kernels::Linear spec = bindings.matrix(layer, packing);
  spec.bias = optional_parameter(bindings, layer.bias);
  return spec;
}

kernels::Branch branch_spec(Bindings& bindings, const Branch& layer, int64_t rows) {
  return {bindings.dropout(layer.dropout, 1, rows), optional_parameter(bindings, layer.layer_scale),
          bindings.path_scales(layer.drop_path, rows)};
}

/// Pixels have no gradient, so the layer that reads them needs no backward copy of its weights.
Packing packing_for(bool reads_pixels) { return reads_pixels ? Packing::forward : Packing::both; }

/// Fills `spec.scale` and `spec.shift` for `columns` interleaved samples.
template <class Spec>
void set_normalization(Spec& spec, const PatchEmbedding& layer, int64_t columns) {
  for (size_t column = 0; std::cmp_less(column, columns); ++column) {
    const double deviation = layer.stddev[column % layer.stddev.size()];
    spec.scale.push_back(static_cast<float>(1 / (255 * deviation)));
    spec.shift.push_back(static_cast<float>(-layer.mean[column % layer.mean.size()] / deviation));
  }
}

}  // namespace

kernels::Norm norm_spec(Bindings& bindings, const Norm& layer) {
  return {bindings.parameter(layer.weight), bindings.parameter(layer.bias), static_cast<float>(layer.eps)};
}

kernels::StemSpec stem_spec(Bindings& bindings, const PatchEmbedding& layer, size_t stage) {
  kernels::StemSpec spec{.compute = bindings.compute(),
                         .height = layer.image_height() >> stage,
                         .width = layer.image_width() >> stage,
                         .kernel = linear_spec(bindings, layer.stem[stage].kernel, packing_for(stage == 0)),
                         .norm = norm_spec(bindings, layer.stem[stage].norm)};
  if (stage == 0) set_normalization(spec, layer, spec.width * layer.channels);
  return spec;
}

kernels::EmbedSpec embed_spec(Bindings& bindings, const PatchEmbedding& layer, kernels::Parameter table) {
  const int64_t tokens = layer.layout.tokens();
  const int64_t width = layer.projection.outputs;
  kernels::EmbedSpec spec{.compute = bindings.compute(),
                          .patch = layer.window,
                          .grid_rows = layer.layout.rows,
                          .grid_columns = layer.layout.columns,
                          .projection = linear_spec(bindings, layer.projection, packing_for(layer.stem.empty())),
                          .table = kernels::dense(const_cast<float*>(table.value), tokens, width),
                          .table_grad = kernels::dense(table.grad, tokens, width),
                          .dropout = bindings.dropout(layer.dropout, 1, tokens)};
  if (layer.stem.empty()) set_normalization(spec, layer, layer.projection.inputs);
  return spec;
}

kernels::AttentionSpec attention_spec(Bindings& bindings, const Attention& layer, const Layout& layout) {
  const int64_t queries = layer.output_layout(layout).tokens();
  const Packing packing = layer.queries == Queries::all ? Packing::both : Packing::none;
  return {.compute = bindings.compute(),
          .tokens = layout.tokens(),
          .heads = layer.heads,
          .scale = static_cast<float>(layer.scale),
          .norm = norm_spec(bindings, layer.norm),
          .qkv = linear_spec(bindings, layer.qkv, packing),
          .projection = linear_spec(bindings, layer.projection, packing),
          .dropout = bindings.dropout(layer.dropout, layer.heads, queries),
          .branch = branch_spec(bindings, layer.branch, queries),
          .learned_query = optional_parameter(bindings, layer.learned_query)};
}

kernels::MlpSpec mlp_spec(Bindings& bindings, const Mlp& layer, const Layout& layout) {
  return {.compute = bindings.compute(),
          .activation = layer.activation,
          .norm = norm_spec(bindings, layer.norm),
          .up = linear_spec(bindings, layer.up),
          .down = linear_spec(bindings, layer.down),
          .dropout = bindings.dropout(layer.dropout, 1, layout.tokens()),
          .branch = branch_spec(bindings, layer.branch, layout.tokens())};
}

std::unique_ptr<kernels::Layer> attention_layer(Bindings& bindings, const Attention& layer, const Layout& layout) {
  const kernels::AttentionSpec spec = attention_spec(bindings, layer, layout);
  return layer.queries == Queries::all ? kernels::make_attention(spec) : kernels::make_class_attention(spec);
}

}  // namespace vit
