#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace vit {

template <class Value>
std::string_view bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

/// Writes a message in Protocol Buffers' wire format. libprotobuf is no option: a CUDA LibTorch and libonnx each
/// demand a version of their own.
class Proto {
 public:
  Proto& integer(int field, int64_t value) { return tag(field, 0).varint(static_cast<uint64_t>(value)); }
  Proto& float64(int field, double value) { return tag(field, 1).raw(bytes_of(value)); }
  Proto& text(int field, std::string_view value) { return tag(field, 2).varint(value.size()).raw(value); }
  Proto& message(int field, const Proto& value) { return text(field, value.bytes_); }
  Proto& float32(int field, float value) { return tag(field, 5).raw(bytes_of(value)); }

  const std::string& bytes() const { return bytes_; }

 private:
  Proto& tag(int field, int wire_type) { return varint(static_cast<uint64_t>(field) * 8 + wire_type); }
  Proto& varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
    return *this;
  }
  Proto& raw(std::string_view more) {
    bytes_ += more;
    return *this;
  }

  std::string bytes_;
};

}  // namespace vit
