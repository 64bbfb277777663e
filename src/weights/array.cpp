#include "weights/array.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/error.h"

namespace vit {
namespace {

int64_t product(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

/// As a deleter, it holds an array's own elements, and so tells them from those that live elsewhere.
template <class Element>
struct Own {
  std::vector<Element> values;
  void operator()(const void* /*data*/) const {}
};

template <class Element>
std::shared_ptr<const void> shared(std::vector<Element> values) {
  const void* data = values.data();
  return {data, Own{std::move(values)}};
}

Array gathered(const Array& source, Array::Shape shape, const Array::Shape& strides, int64_t offset) {
  const float* from = source.floats().data();
  std::vector<float> values(product(shape));
  float* to = values.data();
  for_each_offset(shape, strides, offset, [&](int64_t at) { *to++ = from[at]; });
  return {std::move(shape), std::move(values)};
}

}  // namespace

Array::Array(Shape shape, std::vector<float> values) : shape_(std::move(shape)) {
  if (size() != std::ssize(values)) fail("{} elements cannot have the shape {}", values.size(), shape_);
  data_ = shared(std::move(values));
}

Array::Array(std::vector<int64_t> values)
    : type_(Type::int64), shape_{std::ssize(values)}, data_(shared(std::move(values))) {}

Array::Array(Type type, Shape shape, std::shared_ptr<const void> data)
    : type_(type), shape_(std::move(shape)), data_(std::move(data)) {}

Array Array::full(Shape shape, float value) {
  std::vector values(product(shape), value);
  return {std::move(shape), std::move(values)};
}

int64_t Array::size() const { return product(shape_); }

std::string_view Array::bytes() const {
  constexpr std::array kSizes{sizeof(float), sizeof(int64_t), sizeof(int8_t)};
  return {static_cast<const char*>(data_.get()), size() * kSizes.at(static_cast<size_t>(type_))};
}

std::span<const float> Array::floats() const {
  if (type_ != Type::float32) fail("a tensor of shape {} holds integers where real numbers belong", shape_);
  return {static_cast<const float*>(data_.get()), static_cast<size_t>(size())};
}

std::span<const int64_t> Array::integers() const {
  if (type_ != Type::int64) fail("a tensor of shape {} holds real numbers where integers belong", shape_);
  return {static_cast<const int64_t*>(data_.get()), static_cast<size_t>(size())};
}

std::span<const float> Array::row(int64_t index) const {
  const int64_t length = product(std::span(shape_).subspan(1));
  return floats().subspan(index * length, length);
}

Array Array::reshaped(Shape shape) const {
  if (product(shape) != size()) fail("a tensor of shape {} cannot have the shape {}", shape_, shape);
  return {type_, std::move(shape), data_};
}

Array Array::slice(size_t axis, int64_t first, int64_t end) const {
  if (axis >= shape_.size() || first < 0 || first > end || end > shape_[axis])
    fail("a tensor of shape {} has no places {} to {} on axis {}", shape_, first, end, axis);
  const Shape strides = strides_of(shape_);
  Shape shape = shape_;
  shape[axis] = end - first;
  return gathered(*this, std::move(shape), strides, first * strides[axis]);
}

Array Array::permuted(const std::vector<size_t>& axes) const {
  const Shape own_strides = strides_of(shape_);
  Shape shape;
  Shape strides;
  for (const size_t axis : axes) {
    shape.push_back(shape_.at(axis));
    strides.push_back(own_strides[axis]);
  }
  return gathered(*this, std::move(shape), strides, 0);
}

Array Array::clone() const {
  if (std::get_deleter<Own<float>>(data_) != nullptr) return *this;

  if (type_ == Type::int64) return Array({integers().begin(), integers().end()}).reshaped(shape_);
  return {shape_, std::vector(floats().begin(), floats().end())};
}

Array concatenate(const std::vector<Array>& parts, size_t axis) {
  const auto without_axis = [&](Array::Shape shape) {
    if (axis >= shape.size()) fail("a tensor of shape {} has no axis {}", shape, axis);
    shape[axis] = 0;
    return shape;
  };
  const Array::Shape common = without_axis(parts.at(0).shape());
  Array::Shape shape = common;
  for (const Array& part : parts) {
    if (without_axis(part.shape()) != common)
      fail("tensors of shapes {} and {} cannot be joined", parts[0].shape(), part.shape());
    shape[axis] += part.size(axis);
  }
  const int64_t outer = product(std::span(shape).first(axis));
  std::vector<float> values;
  values.reserve(product(shape));
  for (int64_t i = 0; i < outer; ++i) {
    for (const Array& part : parts) {
      const auto run = part.floats().subspan(i * part.size() / outer, part.size() / outer);
      values.insert(values.end(), run.begin(), run.end());
    }
  }
  return {std::move(shape), std::move(values)};
}

Array pad(const Array& array, size_t axis, int64_t before, int64_t after) {
  if (before == 0 && after == 0) return array;
  const auto zeros = [&](int64_t count) {
    Array::Shape shape = array.shape();
    shape.at(axis) = count;
    return Array::full(shape, 0);
  };
  return concatenate({zeros(before), array, zeros(after)}, axis);
}

Array operator+(const Array& one, const Array& other) {
  if (one.shape() != other.shape()) fail("tensors of shapes {} and {} cannot be added", one.shape(), other.shape());
  std::vector<float> sums(one.size());
  std::ranges::transform(one.floats(), other.floats(), sums.begin(), std::plus());
  return {one.shape(), std::move(sums)};
}

Array operator*(const Array& array, double factor) {
  std::vector<float> products(array.size());
  std::ranges::transform(array.floats(), products.begin(),
                         [&](double value) { return static_cast<float>(value * factor); });
  return {array.shape(), std::move(products)};
}

Array operator/(const Array& array, double divisor) { return array * (1 / divisor); }

Array::Shape strides_of(const Array::Shape& shape) {
  Array::Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1}, std::multiplies());
  return strides;
}

Arrays under(const Arrays& arrays, std::string_view prefix) {
  Arrays result;
  for (const auto& [name, array] : arrays) {
    if (name.starts_with(prefix)) result[name.substr(prefix.size())] = array;
  }
  return result;
}

void add_under(Arrays& arrays, std::string_view prefix, const Arrays& more) {
  for (const auto& [name, array] : more) arrays[std::string(prefix) + name] = array;
}

}  // namespace vit
