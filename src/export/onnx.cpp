// One emitter for each operation of ops/ops.h, over the model's own layers. ops/plain.cpp is their specification.

#include "export/onnx.h"

#include <nlohmann/json.hpp>
#include <numbers>

#include "base/parallel.h"
#include "config/fields.h"
#include "export/onnx_graph.h"
#include "export/onnx_int8.h"
#include "image/preprocess.h"
#include "model/derived.h"
#include "model/forward.h"
#include "weights/parameters.h"

namespace vit {
namespace {

using Integers = std::vector<int64_t>;

constexpr auto kDescription =
    "An image classifier. Turn the picture upright. If `range` is [low, high], stretch samples of more than 8 bits "
    "from that to 0 to 255; if `bands` is a list, take those of a TIFF, counted from 1. Lay the picture on the grey "
    "level `background`, and make it RGB, or grey for one channel. Sizes are a square's side, or [height, width]. "
    "Resize it, antialiased, with `interpolation`: for `resize` = squash, to `resize_to`; for crop, so that it just "
    "covers that, rounding down; for pad, so that it just fits into that, rounding to the nearest, and centre it "
    "there (margins rounded down) on `pad_colour`. Cut out the centre of `image_size`, rounding the margins as "
    "`crop_rounding` says. Give the bytes as they are: the graph normalises them. `classes` names the columns of the "
    "first output. For `task` = multiclass, the answer is the likeliest class that reaches its entry in `thresholds`, "
    "or else the likeliest that has none; for multilabel, every tag that reaches its entry, or 0.5; for regression, "
    "the value, within `margin` nine times in ten. A second output says whether the picture is unlike those that the "
    "model was trained on.";

/// The backend for model/forward.h that writes each operation into a graph.
class Emitter : public OnnxGraph {
 public:
  /// With `int8`, those matrices are held so, and the blocks' others in fp16.
  Emitter(const Architecture& model, const Arrays& weights, const Quantizations& int8)
      : weights_(model, weights), is_narrow_(!int8.empty()) {
    for (ParameterId id = 0; id < model.parameters.size(); ++id) {
      if (const auto found = int8.find(model.parameters[id].name); found != int8.end())
        smoothing_[id] = found->second.smoothing;
    }
  }

  Value embed(const Value& pixels, const PatchEmbedding& layer) {
    std::vector<float> scale;
    std::vector<float> shift;
    for (size_t c = 0; std::cmp_less(c, layer.channels); ++c) {
      const double deviation = layer.stddev[c % layer.stddev.size()];
      scale.push_back(static_cast<float>(1 / (255 * deviation)));
      shift.push_back(static_cast<float>(layer.mean[c % layer.mean.size()] / deviation));
    }
    Value x = op("Mul", {op("Cast", {pixels}, {{"to", int64_t{kFloat}}}), constant({{layer.channels}, scale})});
    x = op("Sub", {x, constant({{layer.channels}, shift})});
    for (const Convolution& step : layer.stem) x = gelu(norm(convolve(x, step.kernel, 2, 1), step.norm));
    x = op("Reshape", {convolve(x, layer.projection, layer.window, 0), integers({0, -1, layer.projection.outputs})});
    if (layer.layout.leading > 0) x = op("Pad", {x, integers({0, layer.layout.leading, 0, 0, 0, 0})});
    return op("Add", {x, constant(token_table(weights_, layer))});
  }

  Value attention(const Tokens<Value>& x, const Attention& layer) {
    const int64_t width = layer.projection.outputs;
    const auto asking = [&](const Value& all) { return layer.queries == Queries::all ? all : tokens(all, 0, 1); };
    const auto heads = [&](const Value& input, int64_t part, const Integers& order) {
      const Value projected = linear(input, layer.qkv, {part * width, width});
      return op("Transpose", {op("Reshape", {projected, integers({0, 0, layer.heads, width / layer.heads})})},
                {{"perm", order}});
    };
    const Value normed = norm(x.values, layer.norm);
    const Value query =
        layer.learned_query
            ? constant(weights_[*layer.learned_query].reshaped({1, layer.heads, 1, width / layer.heads}))
            : heads(asking(normed), 0, {0, 2, 1, 3});
    const int64_t keys = layer.learned_query ? 0 : 1;
    const Value scores = op("MatMul", {query, heads(normed, keys, {0, 2, 3, 1})});
    const Value weights = op("Softmax", {op("Mul", {scores, scalar(layer.scale)})});
    Value context = op("MatMul", {weights, heads(normed, keys + 1, {0, 2, 1, 3})});
    context = op("Reshape", {op("Transpose", {context}, {{"perm", Integers{0, 2, 1, 3}}}), integers({0, 0, width})});
    const Value value = linear(context, layer.projection);
    return layer.learned_query ? value : add_branch(asking(x.values), value, layer.branch);
  }

  Value mlp(const Tokens<Value>& x, const Mlp& layer) {
    const Value hidden = activate(linear(norm(x.values, layer.norm), layer.up), layer.activation);
    return add_branch(x.values, linear(hidden, layer.down), layer.branch);
  }

  Value norm(const Value& x, const Norm& layer) {
    return op("LayerNormalization", {x, parameter(layer.weight), parameter(layer.bias)},
              {{"epsilon", static_cast<float>(layer.eps)}});
  }

  Value first_tokens(const Tokens<Value>& x, int64_t count) { return op("Flatten", {tokens(x.values, 0, count)}); }

  Value patch_mean(const Tokens<Value>& x) {
    return op("ReduceMean", {tokens(x.values, x.layout.leading, x.layout.tokens())},
              {{"axes", Integers{1}}, {"keepdims", int64_t{0}}});
  }

  Value side_by_side(const Value& left, const Value& right) {
    return op("Concat", {left, right}, {{"axis", int64_t{1}}});
  }

  Value unit_length(const Value& x) { return op("Div", {x, op("Max", {length(x, 1), scalar(kLeastLength)})}); }

  Value head(const Value& features, const Head& layer) {
    const auto [weight, bias] = head_as_one(weights_, layer);
    return op("Add", {times(features, weight), constant(bias)});
  }

  Value is_unfamiliar(const Value& features, const Familiarity& familiarity) {
    const Value whitened =
        op("Add", {times(unit_length(features), familiarity.whitening), constant(familiarity.offset)});
    return op("Greater", {length(whitened, 0), scalar(1)});
  }

 private:
  Value parameter(ParameterId id) { return constant(weights_[id]); }

  Value length(const Value& rows, int64_t keeps_axis) {
    return op("ReduceL2", {rows}, {{"axes", Integers{1}}, {"keepdims", keeps_axis}});
  }

  Value tokens(const Value& x, int64_t first, int64_t end) {
    return op("Slice", {x, integers({first}), integers({end}), integers({1})});
  }

  Value times(const Value& x, const Array& weight) { return op("MatMul", {x, constant(weight.permuted({1, 0}))}); }

  Value linear(const Value& x, const Linear& layer, Range outputs) {
    const auto part = [&](ParameterId id) {
      return weights_[id].slice(0, outputs.first, outputs.first + outputs.count);
    };
    if (const auto found = smoothing_.find(layer.weight); found != smoothing_.end())
      return int8_linear(*this, x, part(layer.weight), layer.bias.transform(part), found->second);
    const Array weight = part(layer.weight).permuted({1, 0});
    const Value product = op("MatMul", {x, is_narrow_ ? half_constant(*this, weight) : constant(weight)});
    return layer.bias ? op("Add", {product, constant(part(*layer.bias))}) : product;
  }

  Value linear(const Value& x, const Linear& layer) { return linear(x, layer, {0, layer.outputs}); }

  Value activate(const Value& x, Activation activation) {
    switch (activation) {
      case Activation::gelu:
        return gelu(x);
      case Activation::relu:
        return op("Relu", {x});
      case Activation::gelu_tanh:
        return tanh_gelu(x);
    }
    unreachable();
  }

  /// In the form that runtimes recognise and fuse.
  Value gelu(const Value& x) {
    const Value twice_cdf = op("Add", {op("Erf", {op("Div", {x, scalar(std::numbers::sqrt2)})}), scalar(1)});
    return op("Mul", {op("Mul", {x, twice_cdf}), scalar(0.5)});
  }

  Value tanh_gelu(const Value& x) {
    const Value cubic = op("Add", {x, op("Mul", {op("Pow", {x, scalar(3)}), scalar(0.044715)})});
    const Value tanh = op("Tanh", {op("Mul", {cubic, scalar(std::numbers::sqrt2 * std::numbers::inv_sqrtpi)})});
    return op("Mul", {op("Mul", {x, scalar(0.5)}), op("Add", {tanh, scalar(1)})});
  }

  /// Channels last, in and out.
  Value convolve(const Value& x, const Linear& layer, int64_t stride, int64_t padding) {
    std::vector inputs{op("Transpose", {x}, {{"perm", Integers{0, 3, 1, 2}}}), parameter(layer.weight)};
    if (layer.bias) inputs.push_back(parameter(*layer.bias));
    const Value result = op("Conv", inputs,
                            {{"kernel_shape", Integers(2, weights_[layer.weight].size(3))},
                             {"strides", Integers(2, stride)},
                             {"pads", Integers(4, padding)}});
    return op("Transpose", {result}, {{"perm", Integers{0, 2, 3, 1}}});
  }

  Value add_branch(const Value& x, const Value& value, const Branch& branch) {
    return op("Add", {x, branch.layer_scale ? op("Mul", {value, parameter(*branch.layer_scale)}) : value});
  }

  ParameterArrays weights_;
  bool is_narrow_;
  std::map<ParameterId, kernels::Smoothing> smoothing_;
};

std::map<std::string, std::string> metadata_of(const Deployable& deployable) {
  const ModelSettings& settings = deployable.model->settings;
  const Preprocessor preprocessor(settings, deployable.preprocess);
  const Json words = to_json({.preprocess = deployable.preprocess})["preprocess"];
  return {{"classes", Json(deployable.classes()).dump()},
          {"task", name_of(deployable.task->kind())},
          {"thresholds", Json(deployable.calibration.thresholds).dump()},
          {"margin", (deployable.calibration.margin >= 0 ? Json(deployable.calibration.margin) : Json()).dump()},
          {"image_size", to_json(*settings.image_size).dump()},
          {"resize", words["resize"]},
          {"resize_to", to_json(preprocessor.resized_size()).dump()},
          {"interpolation", words["interpolation"]},
          {"crop_rounding", words["crop_rounding"]},
          {"range", words["range"].is_array() ? words["range"].dump() : "null"},
          {"bands", words["bands"].is_array() ? words["bands"].dump() : "null"},
          {"background", std::to_string(deployable.preprocess.reading.background.value_or(255))},
          {"pad_colour", Json(preprocessor.pad_colour()).dump()}};
}

}  // namespace

std::string onnx_bytes(const Deployable& deployable) {
  const Architecture& model = *deployable.model;
  const PatchEmbedding& input = model.embedding;
  const Arrays weights = calibrated_weights(deployable);
  Emitter graph(model, weights, deployable.precision == Precision::int8 ? deployable.int8 : Quantizations());
  const OnnxGraph::Value pixels =
      graph.input("pixels", OnnxGraph::kUint8, {input.image_height(), input.image_width(), input.channels});
  const auto [last_operator, name] = deployable.task->onnx_output();
  const Forward forward(model, graph);
  const OnnxGraph::Value features = forward.features(pixels);
  graph.output(name, graph.op(last_operator, {forward.head(features)}), OnnxGraph::kFloat, {model.outputs});
  if (deployable.familiarity)
    graph.output("unfamiliar", graph.is_unfamiliar(features, *deployable.familiarity), OnnxGraph::kBool, {});
  return graph.model(kDescription, metadata_of(deployable));
}

}  // namespace vit
