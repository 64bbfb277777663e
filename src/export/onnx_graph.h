#pragma once

#include <map>
#include <variant>

#include "base/protobuf.h"
#include "weights/array.h"

namespace vit {

/// Builds an ONNX model of opset 17, the first with LayerNormalization. Values go by their names.
class OnnxGraph {
 public:
  using Value = std::string;
  using Attributes = std::map<std::string, std::variant<int64_t, float, std::vector<int64_t>>>;
  enum Type : uint8_t { kFloat = 1, kUint8 = 2, kInt64 = 7, kBool = 9, kFloat16 = 10 };

  /// The batch comes before `shape`, and may have any size.
  Value input(const std::string& name, Type type, const std::vector<int64_t>& shape);
  void output(const std::string& name, const Value& value, Type type, const std::vector<int64_t>& shape);

  Value constant(const Array& array);
  Value constant(Type type, const std::vector<int64_t>& shape, std::string_view bytes);
  Value integers(const std::vector<int64_t>& values);
  Value scalar(double value);

  Value op(const std::string& type, const std::vector<Value>& inputs, const Attributes& attributes = {});
  std::vector<Value> op_with_outputs(const std::string& type, const std::vector<Value>& inputs, int count);

  std::string model(const std::string& description, const std::map<std::string, std::string>& metadata);

 private:
  void add_node(const std::string& type, const std::vector<Value>& inputs, const std::vector<Value>& outputs,
                const Attributes& attributes);

  Proto graph_;
  int64_t names_ = 0;
};

}  // namespace vit
