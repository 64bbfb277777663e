#include <png.h>

#include <cstring>
#include <utility>

#include "base/error.h"
#include "image/codecs.h"

namespace vit::codecs {
namespace {

[[noreturn]] void on_error(png_structp /*png*/, png_const_charp message) { fail("unreadable PNG: {}", message); }

void on_read(png_structp png, png_bytep out, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (rest.size() < count) cut_off();
  std::memcpy(out, rest.data(), count);
  rest.remove_prefix(count);
}

struct Reader {
  Reader() = default;
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, on_error, [](png_structp, png_const_charp) {});
  png_infop info = png_create_info_struct(png);
};

/// Each pair of bytes is one sample, with the high byte first.
DeepImage deep_of(const Image& pairs) {
  const int64_t channels = pairs.channels / 2;
  DeepImage image{pairs.width, pairs.height, channels > 2 ? 3 : 1, channels % 2 == 0, 65535};
  const std::span<const uint8_t> bytes = pairs.bytes();
  image.samples.resize(bytes.size() / 2);
  for (size_t i = 0; i < image.samples.size(); ++i)
    image.samples[i] = static_cast<float>(bytes[2 * i] * 256 + bytes[2 * i + 1]);
  return image;
}

}  // namespace

Decoded decode_png(std::string_view bytes) {
  const Reader reader;
  png_structp png = reader.png;
  png_set_read_fn(png, &bytes, on_read);
  png_read_info(png, reader.info);
  const int64_t width = png_get_image_width(png, reader.info);
  const int64_t height = png_get_image_height(png, reader.info);
  check_size(width, height);
  png_set_expand(png);
  const bool deep = png_get_bit_depth(png, reader.info) == 16;
  if (!deep) png_set_gray_to_rgb(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);

  Decoded result{Image::make(width, height, png_get_channels(png, reader.info) * (deep ? 2L : 1L))};
  for (int64_t row = 0; row < passes * height; ++row) png_read_row(png, result.image.at(0, row % height), nullptr);
  png_read_end(png, reader.info);
  if (deep) result.deep = deep_of(std::exchange(result.image, {}));
  png_bytep exif = nullptr;
  png_uint_32 size = 0;
  if (png_get_eXIf_1(png, reader.info, &size, &exif) != 0) {
    result.orientation = exif_orientation({reinterpret_cast<const char*>(exif), size});
  }
  return result;
}

}  // namespace vit::codecs
