#include "image/encode.h"

#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#define STBI_WRITE_NO_STDIO
#include <stb_image_write.h>

#include <algorithm>

#include "image/resize.h"

namespace vit {

std::string encode_jpeg(const Image& image, int quality) {
  std::string bytes;
  const auto append = [](void* to, void* more, int count) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(more), count);
  };
  stbi_write_jpg_to_func(append, &bytes, static_cast<int>(image.width), static_cast<int>(image.height),
                         static_cast<int>(image.channels), image.pixels.get(), quality);
  return bytes;
}

Image shrunk_to(const Image& image, int64_t side) {
  const int64_t longer = std::max({image.width, image.height, side});
  const auto scaled = [&](int64_t length) { return std::max<int64_t>(1, length * side / longer); };
  return resize(image, {0, 0, image.width, image.height}, scaled(image.width), scaled(image.height),
                Interpolation::bilinear);
}

}  // namespace vit
