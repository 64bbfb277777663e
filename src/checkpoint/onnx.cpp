// One emitter for each operation of ops/ops.h, over the model's own layers. ops/plain.cpp is their specification.

#include "checkpoint/onnx.h"

#include <ATen/ATen.h>

#include <nlohmann/json.hpp>
#include <numbers>

#include "checkpoint/onnx_graph.h"
#include "config/fields.h"
#include "data/preprocess.h"

namespace vit {
namespace {

using Value = OnnxGraph::Value;
using Integers = std::vector<int64_t>;

constexpr auto kDescription =
    "An image classifier. Turn the picture upright, lay it on white, and make it RGB, or grey for one channel. Resize "
    "it, antialiased, with `interpolation`: for `resize` = squash, both sides to `resize_to`; for crop, the shorter "
    "side, rounding the longer one down; for pad, the longer side, rounding the shorter one to the nearest, and centre "
    "it (margins rounded down) on a square of `pad_colour`. Cut out the centre square of `image_size`, rounding the "
    "margins as `crop_rounding` says. Give the bytes as they are: the graph normalises them. `classes` names the "
    "outputs.";

class Emitter : public OnnxGraph {
 public:
  Value embed(const Value& pixels, const Tensor& table, const ops::Embed& layer, int64_t leading) {
    const Tensor deviation = at::tensor(layer.stddev);
    Value x =
        op("Mul", {op("Cast", {pixels}, {{"to", int64_t{kFloat}}}), constant((1 / (255 * deviation)).to(at::kFloat))});
    x = op("Sub", {x, constant((at::tensor(layer.mean) / deviation).to(at::kFloat))});
    for (const ops::Convolution& step : layer.stem) x = gelu(norm(convolve(x, step.kernel, 2, 1), step.norm));
    x = op("Reshape",
           {convolve(x, layer.projection, layer.projection.weight.size(-1), 0), integers({0, -1, table.size(1)})});
    if (leading > 0) x = op("Pad", {x, integers({0, leading, 0, 0, 0, 0})});
    return op("Add", {x, constant(table)});
  }

  Value attention(const Value& x, const ops::Attention& layer, ops::Queries queries) {
    const int64_t width = layer.projection.weight.size(0);
    const auto asking = [&](const Value& all) { return queries == ops::Queries::all ? all : tokens(all, 0, 1); };
    const auto heads = [&](const Value& input, int64_t part, const Integers& order) {
      const auto third = [&](const Tensor& all) { return all.defined() ? all.narrow(0, part * width, width) : all; };
      const Value projected = linear(input, third(layer.qkv.weight), third(layer.qkv.bias));
      return op("Transpose", {op("Reshape", {projected, integers({0, 0, layer.heads, width / layer.heads})})},
                {{"perm", order}});
    };
    const Value normed = norm(x, layer.norm);
    const Value scores = op("MatMul", {heads(asking(normed), 0, {0, 2, 1, 3}), heads(normed, 1, {0, 2, 3, 1})});
    const Value weights = op("Softmax", {op("Mul", {scores, scalar(layer.scale)})});
    Value context = op("MatMul", {weights, heads(normed, 2, {0, 2, 1, 3})});
    context = op("Reshape", {op("Transpose", {context}, {{"perm", Integers{0, 2, 1, 3}}}), integers({0, 0, width})});
    return add_branch(asking(x), linear(context, layer.projection.weight, layer.projection.bias), layer.branch);
  }

  Value mlp(const Value& x, const ops::Mlp& layer) {
    const Value pre = linear(norm(x, layer.norm), layer.up.weight, layer.up.bias);
    const Value hidden = layer.activation == Activation::gelu ? gelu(pre) : op("Relu", {pre});
    return add_branch(x, linear(hidden, layer.down.weight, layer.down.bias), layer.branch);
  }

  Value pool(const Value& input, const ops::Norm& final_norm, const ModelSettings& settings) {
    Value x = settings.norm_after_pool ? input : norm(input, final_norm);
    std::vector<Value> parts;
    if (settings.pool != Pool::mean) parts.push_back(tokens(x, 0, settings.pool == Pool::distilled ? 2 : 1));
    if (settings.pool == Pool::mean || settings.pool == Pool::class_and_mean)
      parts.push_back(
          op("ReduceMean", {tokens(x, settings.prefix_tokens(), settings.tokens())}, {{"axes", Integers{1}}}));
    x = op("Flatten", {op("Concat", parts, {{"axis", int64_t{1}}})});
    return settings.norm_after_pool ? norm(x, final_norm) : x;
  }

  Value linear(const Value& x, const Tensor& weight, const Tensor& bias) {
    const Value product = op("MatMul", {x, constant(weight.t())});
    return bias.defined() ? op("Add", {product, constant(bias)}) : product;
  }

 private:
  Value tokens(const Value& x, int64_t first, int64_t end) {
    return op("Slice", {x, integers({first}), integers({end}), integers({1})});
  }

  Value norm(const Value& x, const ops::Norm& layer) {
    return op("LayerNormalization", {x, constant(layer.weight), constant(layer.bias)},
              {{"epsilon", static_cast<float>(layer.eps)}});
  }

  /// In the form that runtimes recognise and fuse.
  Value gelu(const Value& x) {
    const Value twice_cdf = op("Add", {op("Erf", {op("Div", {x, scalar(std::numbers::sqrt2)})}), scalar(1)});
    return op("Mul", {op("Mul", {x, twice_cdf}), scalar(0.5)});
  }

  /// Channels last, in and out.
  Value convolve(const Value& x, const ops::Linear& layer, int64_t stride, int64_t padding) {
    const Value planes = op("Transpose", {x}, {{"perm", Integers{0, 3, 1, 2}}});
    const Value result = op("Conv", {planes, constant(layer.weight), constant(layer.bias)},
                            {{"kernel_shape", Integers(2, layer.weight.size(-1))},
                             {"strides", Integers(2, stride)},
                             {"pads", Integers(4, padding)}});
    return op("Transpose", {result}, {{"perm", Integers{0, 2, 3, 1}}});
  }

  Value add_branch(const Value& x, const Value& value, const ops::Branch& branch) {
    return op("Add", {x, branch.layer_scale.defined() ? op("Mul", {value, constant(branch.layer_scale)}) : value});
  }
};

std::map<std::string, std::string> metadata_of(const Deployable& deployable) {
  const ModelSettings& settings = deployable.model->settings();
  const Preprocessor preprocessor(settings, deployable.preprocess);
  const Json words = to_json({.preprocess = deployable.preprocess})["preprocess"];
  return {{"classes", Json(deployable.classes).dump()},
          {"image_size", std::to_string(settings.image_size)},
          {"resize", words["resize"]},
          {"resize_to", std::to_string(preprocessor.resized_side())},
          {"interpolation", words["interpolation"]},
          {"crop_rounding", words["crop_rounding"]},
          {"pad_colour", Json(preprocessor.pad_colour()).dump()}};
}

}  // namespace

std::string onnx_bytes(const Deployable& deployable) {
  const Vit& model = *deployable.model;
  const ModelSettings& settings = model.settings();
  Emitter graph;
  Value x = graph.input("pixels", OnnxGraph::kUint8, {settings.image_size, settings.image_size, settings.in_channels});
  x = graph.embed(x, model.token_table(), model.embedding(), settings.prefix_tokens());
  for (int64_t i = 0; i < settings.depth; ++i)
    x = graph.mlp(graph.attention(x, model.block(i).attention, model.queries(i)), model.block(i).mlp);
  const auto [weight, bias] = model.head_as_one();
  x = graph.linear(graph.pool(x, model.final_norm(), settings), weight / deployable.temperature,
                   bias / deployable.temperature);
  graph.output("probabilities", graph.op("Softmax", {x}), {model.classes()});
  return graph.model(kDescription, metadata_of(deployable));
}

}  // namespace vit
