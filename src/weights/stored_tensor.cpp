#include "weights/stored_tensor.h"

#include <hwy/base.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace vit {
namespace {

constexpr int64_t kMostCopiedPerFileByte = 8;

[[noreturn]] void damaged() { fail("the file is damaged: a tensor's shape does not fit its data"); }

/// Returns use(element) for an element of the named type.
template <class Use>
Array with_element(const std::string& type, const Use& use) {
  const auto is = [&](const char* in_safetensors, const char* in_pytorch) {
    return type == in_safetensors || type == in_pytorch;
  };
  if (is("F32", "FloatStorage")) return use(float{});
  if (is("F16", "HalfStorage")) return use(hwy::float16_t{});
  if (is("BF16", "BFloat16Storage")) return use(hwy::bfloat16_t{});
  if (is("F64", "DoubleStorage")) return use(double{});
  if (is("I64", "LongStorage")) return use(int64_t{});
  if (is("I32", "IntStorage")) return use(int32_t{});
  if (is("I8", "CharStorage")) return use(int8_t{});
  if (is("U8", "ByteStorage") || is("BOOL", "BoolStorage")) return use(uint8_t{});
  fail("tensors of type {} are not supported", type);
}

/// The product of the sizes, which may be 0. No product of the others may exceed `most`.
int64_t checked_size(const Array::Shape& shape, int64_t most) {
  constexpr int64_t kMostOfAnEmptyTensor = int64_t{1} << 24;
  const bool empty = std::ranges::count(shape, 0) > 0;
  int64_t size = 1;
  for (const int64_t length : shape) {
    if (length > (empty ? kMostOfAnEmptyTensor : most) / size) damaged();
    size *= std::max<int64_t>(1, length);
  }
  return empty ? 0 : size;
}

void check_reach(const Array::Shape& shape, const Array::Shape& strides, int64_t offset, int64_t stored) {
  int64_t room = stored - 1 - offset;
  for (size_t axis = 0; axis < shape.size() && room >= 0; ++axis) {
    if (shape[axis] > 1 && strides[axis] > room / (shape[axis] - 1)) damaged();
    room -= strides[axis] * (shape[axis] - 1);
  }
  if (room < 0) damaged();
}

template <class Stored, class Wanted>
std::vector<Wanted> converted(const StoredTensor& tensor, const Array::Shape& strides, int64_t size) {
  std::vector<Wanted> values(size);
  Wanted* to = values.data();
  for_each_offset(tensor.shape, strides, tensor.offset, [&](int64_t offset) {
    Stored value;
    hwy::CopyBytes<sizeof(Stored)>(&tensor.storage[offset * sizeof(Stored)], &value);
    *to++ = hwy::ConvertScalarTo<Wanted>(value);
  });
  return values;
}

}  // namespace

TensorReader::TensorReader(std::shared_ptr<const void> owner, size_t file_bytes)
    : owner_(std::move(owner)), elements_left_(kMostCopiedPerFileByte * static_cast<int64_t>(file_bytes)) {}

Array TensorReader::read(const StoredTensor& tensor) {
  return with_element(tensor.type, [&]<class Stored>(Stored) -> Array {
    const auto stored = static_cast<int64_t>(tensor.storage.size() / sizeof(Stored));
    const int64_t size = checked_size(tensor.shape, stored);
    const Array::Shape dense = strides_of(tensor.shape);
    const Array::Shape& strides = tensor.strides.empty() ? dense : tensor.strides;
    const bool should_fill = tensor.strides.empty() && !tensor.shape.empty();
    if (should_fill && size != stored) damaged();
    if (size == 0) return {std::is_integral_v<Stored> ? Array::Type::int64 : Array::Type::float32, tensor.shape, {}};
    check_reach(tensor.shape, strides, tensor.offset, stored);

    const char* first = &tensor.storage[tensor.offset * sizeof(Stored)];
    const bool aligned = reinterpret_cast<uintptr_t>(first) % alignof(float) == 0;
    if (std::is_same_v<Stored, float> && strides == dense && aligned)
      return {Array::Type::float32, tensor.shape, {owner_, first}};
    if (std::is_same_v<Stored, int8_t> && strides == dense) return {Array::Type::int8, tensor.shape, {owner_, first}};
    elements_left_ -= size;
    if (elements_left_ < 0) fail("its tensors expand to many times the file's size");
    if constexpr (std::is_integral_v<Stored>) {
      return Array(converted<Stored, int64_t>(tensor, strides, size)).reshaped(tensor.shape);
    } else {
      return {tensor.shape, converted<Stored, float>(tensor, strides, size)};
    }
  });
}

}  // namespace vit
