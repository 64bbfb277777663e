#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>

namespace vit {

/// The bytes of an image file, in any format that vit reads. They are not copied, so they must outlive the call.
struct Encoded {
  const void* data = nullptr;
  size_t size = 0;
};

/// 8-bit red, green and blue, interleaved, from the top left. Not copied either.
struct Pixels {
  const uint8_t* data = nullptr;
  int64_t width = 0;
  int64_t height = 0;
  int64_t row_bytes = 0;  ///< From one row to the next; 0 for 3 * width.
};

/// A path, or an image in memory. All three get the model's own preprocessing.
using Picture = std::variant<std::string, Encoded, Pixels>;

}  // namespace vit
