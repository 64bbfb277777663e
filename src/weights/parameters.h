#pragma once

#include "model/architecture.h"
#include "weights/array.h"

namespace vit {

/// An architecture's parameters as arrays, by ParameterId.
class ParameterArrays {
 public:
  /// Strict: lists every missing, surplus and misshapen tensor.
  ParameterArrays(const Architecture& model, const Arrays& weights);

  const Array& operator[](ParameterId id) const { return arrays_.at(id); }

  // For model/derived.h.
  static Array concatenate(const std::vector<Array>& parts, size_t axis) { return vit::concatenate(parts, axis); }
  static Array pad(const Array& array, size_t axis, int64_t before, int64_t after) {
    return vit::pad(array, axis, before, after);
  }

 private:
  std::vector<Array> arrays_;
};

}  // namespace vit
