#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_FAILURE_USERMSG
#include <stb_image.h>

#include "base/error.h"
#include "image/codecs.h"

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

// A BMP's header is known by its size.
constexpr char kOs2 = 12;
constexpr char kVersion3 = 56;
constexpr char kVersion4 = 108;

size_t pixel_offset(std::string_view bmp) {
  uint32_t offset = 0;
  bmp.copy(reinterpret_cast<char*>(&offset), sizeof(offset), 10);
  return offset;
}

void set_pixel_offset(std::string& bmp, size_t offset) {
  bmp.replace(10, 4, reinterpret_cast<const char*>(&offset), 4);
}

/// stb loses the last four colours of an OS/2 bitmap's palette, so such a file gets a Windows header first.
std::string with_windows_header(std::string_view os2) {
  using namespace std::string_literals;
  constexpr size_t kPalette = 26;
  if (os2.size() < kPalette) cut_off();
  const size_t pixels = pixel_offset(os2);
  if (pixels < kPalette || pixels > os2.size()) cut_off();
  std::string file = std::string(os2.substr(0, 14)) + "\x28\0\0\0"s;
  file.append(os2.substr(18, 2)).append(2, 0).append(os2.substr(20, 2)).append(2, 0);  // Width and height.
  file.append(os2.substr(22, 4)).append(24, 0);                                        // Planes and depth.
  for (size_t at = kPalette; at + 3 <= pixels; at += 3) file.append(os2.substr(at, 3)).append(1, 0);
  set_pixel_offset(file, file.size());
  return file.append(os2.substr(pixels));
}

/// stb looks for a version 3 header's colour masks in the wrong place. Version 4 has them in the same one.
std::string with_version4_header(std::string_view version3) {
  constexpr size_t kEnd = 14 + kVersion3;
  if (version3.size() < kEnd) cut_off();
  std::string file = std::string(version3).insert(kEnd, kVersion4 - kVersion3, 0);
  file[14] = kVersion4;
  if (file[28] == 16) file.replace(kEnd - 4, 4, 4, 0);  // Viewers ignore the alpha bit of 16-bit pixels.
  set_pixel_offset(file, pixel_offset(version3) + kVersion4 - kVersion3);
  return file;
}

}  // namespace

Decoded decode_bmp_or_gif(std::string_view bytes) {
  if (bytes.starts_with("BM") && bytes[14] == kOs2) return decode_bmp_or_gif(with_windows_header(bytes));
  if (bytes.starts_with("BM") && bytes[14] == kVersion3) return decode_bmp_or_gif(with_version4_header(bytes));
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
