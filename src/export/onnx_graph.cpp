// The field numbers are those of onnx.proto.

#include "export/onnx_graph.h"

#include "base/error.h"

namespace vit {
namespace {

constexpr int64_t kIrVersion = 8;
constexpr int64_t kOpset = 17;
constexpr size_t kMostBytes = (size_t{1} << 31) - (1 << 24);

enum GraphField : uint8_t { kNode = 1, kGraphName = 2, kInitializer = 5, kInput = 11, kOutput = 12 };
enum AttributeField : uint8_t { kName = 1, kOneFloat = 2, kOneInteger = 3, kIntegers = 8, kKind = 20 };

Proto value_info(const std::string& name, OnnxGraph::Type type, const std::vector<int64_t>& shape) {
  Proto dimensions = Proto().message(1, Proto().text(2, "batch"));
  for (const int64_t size : shape) dimensions.message(1, Proto().integer(1, size));
  return Proto().text(1, name).message(2, Proto().message(1, Proto().integer(1, type).message(2, dimensions)));
}

Proto attribute(const std::string& name, const OnnxGraph::Attributes::mapped_type& value) {
  Proto result = Proto().text(kName, name);
  if (const auto* number = std::get_if<float>(&value)) return result.float32(kOneFloat, *number).integer(kKind, 1);
  if (const auto* number = std::get_if<int64_t>(&value)) return result.integer(kOneInteger, *number).integer(kKind, 2);
  for (const int64_t number : std::get<std::vector<int64_t>>(value)) result.integer(kIntegers, number);
  return result.integer(kKind, 7);
}

}  // namespace

OnnxGraph::Value OnnxGraph::input(const std::string& name, Type type, const std::vector<int64_t>& shape) {
  graph_.message(kInput, value_info(name, type, shape));
  return name;
}

void OnnxGraph::output(const std::string& name, const Value& value, Type type, const std::vector<int64_t>& shape) {
  add_node("Identity", {value}, {name}, {});
  graph_.message(kOutput, value_info(name, type, shape));
}

OnnxGraph::Value OnnxGraph::constant(const Array& array) {
  return constant(array.type() == Array::Type::float32 ? kFloat : kInt64, array.shape(), array.bytes());
}

OnnxGraph::Value OnnxGraph::constant(Type type, const std::vector<int64_t>& shape, std::string_view bytes) {
  if (graph_.bytes().size() + bytes.size() > kMostBytes)
    fail<UsageError>("one ONNX file cannot hold over 2 GiB of weights; --format safetensors or hf can");
  Value name = fmt::format("constant_{}", names_++);
  Proto proto;
  for (const int64_t size : shape) proto.integer(1, size);
  proto.integer(2, type).text(8, name);
  graph_.message(kInitializer, proto.text(9, bytes));
  return name;
}

OnnxGraph::Value OnnxGraph::integers(const std::vector<int64_t>& values) { return constant(Array(values)); }

OnnxGraph::Value OnnxGraph::scalar(double value) { return constant(Array::full({}, static_cast<float>(value))); }

OnnxGraph::Value OnnxGraph::op(const std::string& type, const std::vector<Value>& inputs,
                               const Attributes& attributes) {
  Value name = fmt::format("{}_{}", type, names_++);
  add_node(type, inputs, {name}, attributes);
  return name;
}

std::vector<OnnxGraph::Value> OnnxGraph::op_with_outputs(const std::string& type, const std::vector<Value>& inputs,
                                                         int count) {
  std::vector<Value> outputs(count);
  for (Value& name : outputs) name = fmt::format("{}_{}", type, names_++);
  add_node(type, inputs, outputs, {});
  return outputs;
}

void OnnxGraph::add_node(const std::string& type, const std::vector<Value>& inputs, const std::vector<Value>& outputs,
                         const Attributes& attributes) {
  Proto node;
  for (const Value& value : inputs) node.text(1, value);
  for (const Value& value : outputs) node.text(2, value);
  node.text(3, outputs[0]).text(4, type);
  for (const auto& [name, value] : attributes) node.message(5, attribute(name, value));
  graph_.message(kNode, node);
}

std::string OnnxGraph::model(const std::string& description, const std::map<std::string, std::string>& metadata) {
  Proto proto = Proto().integer(1, kIrVersion).text(2, "vit").text(3, VIT_VERSION).text(6, description);
  proto.message(8, Proto().integer(2, kOpset));
  for (const auto& [key, value] : metadata) proto.message(14, Proto().text(1, key).text(2, value));
  return proto.message(7, graph_.text(kGraphName, "vit")).bytes();
}

}  // namespace vit
