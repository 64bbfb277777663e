#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace vit {

/// A dense, row-major tensor of float32, int64 or int8, for code that runs without LibTorch. It never changes, so
/// copies share their elements. An operation on shapes that do not fit throws Error.
class Array {
 public:
  using Shape = std::vector<int64_t>;
  enum class Type : uint8_t { float32, int64, int8 };

  Array() = default;
  Array(Shape shape, std::vector<float> values);
  explicit Array(std::vector<int64_t> values);

  /// Elements that live elsewhere, for as long as `data` does.
  Array(Type type, Shape shape, std::shared_ptr<const void> data);

  static Array full(Shape shape, float value);

  Type type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t dimensions() const { return std::ssize(shape_); }
  int64_t size(size_t axis) const { return shape_.at(axis); }
  int64_t size() const;

  std::string_view bytes() const;
  std::span<const float> floats() const;
  std::span<const int64_t> integers() const;
  /// Along the first axis.
  std::span<const float> row(int64_t index) const;

  Array reshaped(Shape shape) const;
  Array slice(size_t axis, int64_t first, int64_t end) const;
  Array permuted(const std::vector<size_t>& axes) const;
  /// With elements of its own, which no file backs.
  Array clone() const;

 private:
  Type type_ = Type::float32;
  Shape shape_{0};
  std::shared_ptr<const void> data_;
};

/// By name.
using Arrays = std::map<std::string, Array>;

Array concatenate(const std::vector<Array>& parts, size_t axis);

/// With zeros.
Array pad(const Array& array, size_t axis, int64_t before, int64_t after);

Array operator+(const Array& one, const Array& other);
Array operator*(const Array& array, double factor);
Array operator/(const Array& array, double divisor);

/// Calls visit(offset) for each element of a strided view, in row-major order.
template <class Visit>
void for_each_offset(std::span<const int64_t> shape, std::span<const int64_t> strides, int64_t offset,
                     const Visit& visit) {
  if (shape.empty()) {
    visit(offset);
  } else if (shape.size() == 1) {
    for (int64_t i = 0; i < shape[0]; ++i) visit(offset + i * strides[0]);
  } else {
    for (int64_t i = 0; i < shape[0]; ++i)
      for_each_offset(shape.subspan(1), strides.subspan(1), offset + i * strides[0], visit);
  }
}

/// Of a dense, row-major tensor.
Array::Shape strides_of(const Array::Shape& shape);

/// The entries whose names start with `prefix`, without it.
Arrays under(const Arrays& arrays, std::string_view prefix);
void add_under(Arrays& arrays, std::string_view prefix, const Arrays& more);

}  // namespace vit
