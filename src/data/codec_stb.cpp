#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_FAILURE_USERMSG
#include <stb_image.h>

#include "base/error.h"
#include "data/codecs.h"

namespace vit::codecs {
namespace {

/// stb reads zeros past the end of a file. Feeding it through callbacks shows when it does.
struct Stream {
  std::string_view rest;
  bool overrun = false;

  static int read(void* self, char* out, int count) {
    auto& stream = *static_cast<Stream*>(self);
    stream.overrun |= stream.rest.empty();
    const size_t got = stream.rest.copy(out, count);
    stream.rest.remove_prefix(got);
    return static_cast<int>(got);
  }
  static void skip(void* self, int count) {
    auto& rest = static_cast<Stream*>(self)->rest;
    rest.remove_prefix(std::min<size_t>(rest.size(), count));
  }
  static int at_end(void* self) { return static_cast<Stream*>(self)->rest.empty() ? 1 : 0; }
};

}  // namespace

Decoded decode_bmp_or_gif(std::string_view bytes) {
  const stbi_io_callbacks callbacks{Stream::read, Stream::skip, Stream::at_end};
  int width = 0;
  int height = 0;
  Stream header{bytes};
  if (stbi_info_from_callbacks(&callbacks, &header, &width, &height, nullptr) != 0) check_size(width, std::abs(height));
  Stream stream{bytes};
  const std::shared_ptr<uint8_t> pixels(stbi_load_from_callbacks(&callbacks, &stream, &width, &height, nullptr, 4),
                                        stbi_image_free);
  if (stream.overrun) cut_off();
  if (!pixels) fail("unreadable {}: {}", bytes.starts_with("BM") ? "BMP" : "GIF", stbi_failure_reason());
  check_size(width, height);
  return {{width, height, 4, pixels}};
}

}  // namespace vit::codecs
