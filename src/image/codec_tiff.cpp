#include "base/error.h"
#include "image/codecs.h"

#if VIT_TIFF
#include <tiffio.h>

#include <array>

#include "image/tiff_samples.h"

namespace vit::codecs {
namespace {

struct Stream {
  std::string_view bytes;
  toff_t position = 0;
  std::string error;

  static Stream& of(void* handle) { return *static_cast<Stream*>(handle); }
  static tmsize_t read(thandle_t handle, void* out, tmsize_t count) {
    Stream& self = of(handle);
    if (self.position >= self.bytes.size()) return 0;
    const size_t got = self.bytes.copy(static_cast<char*>(out), count, self.position);
    self.position += got;
    return static_cast<tmsize_t>(got);
  }
  static toff_t seek(thandle_t handle, toff_t offset, int from) {
    Stream& self = of(handle);
    if (from == SEEK_CUR) offset += self.position;
    return self.position = from == SEEK_END ? offset + self.bytes.size() : offset;
  }
  static int on_error(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format, va_list arguments) {
    std::array<char, 256> message{};
    if (std::vsnprintf(message.data(), message.size(), format, arguments) > 0) of(handle).error = message.data();
    return 1;
  }
};

bool is_premultiplied(TIFF* tiff) {
  uint16_t count = 0;
  const uint16_t* kinds = nullptr;
  TIFFGetFieldDefaulted(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds);
  return count > 0 && kinds[count - 1] == EXTRASAMPLE_ASSOCALPHA;
}

}  // namespace

Decoded decode_tiff(std::string_view bytes, const PixelReading& reading) {
  Stream stream{bytes};
  const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(TIFFOpenOptionsAlloc(),
                                                                                 &TIFFOpenOptionsFree);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), Stream::on_error, &stream);
  TIFFOpenOptionsSetWarningHandlerExtR(
      options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), tmsize_t{1} << 30);
  const std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff(
      TIFFClientOpenExt(
          "image", "rm", &stream, Stream::read, Stream::read, Stream::seek, [](thandle_t) { return 0; },
          [](thandle_t handle) -> toff_t { return Stream::of(handle).bytes.size(); }, nullptr, nullptr, options.get()),
      &TIFFClose);
  if (!tiff) fail("unreadable TIFF: {}", stream.error);
  uint32_t width = 0;
  uint32_t height = 0;
  uint16_t orientation = ORIENTATION_TOPLEFT;
  TIFFGetField(tiff.get(), TIFFTAG_IMAGEWIDTH, &width);
  TIFFGetField(tiff.get(), TIFFTAG_IMAGELENGTH, &height);
  TIFFGetField(tiff.get(), TIFFTAG_ORIENTATION, &orientation);
  check_size(width, height);
  if (auto deep = reading.tiff_as_rendered ? std::nullopt : read_tiff_samples(tiff.get(), width, height, reading.bands))
    return {.orientation = orientation, .premultiplied = is_premultiplied(tiff.get()), .deep = std::move(deep)};
  const Image image = Image::make(width, height, 4);
  // Asking for the file's own orientation leaves the rows as stored: libtiff can flip but not rotate.
  if (TIFFReadRGBAImageOriented(tiff.get(), width, height, reinterpret_cast<uint32_t*>(image.pixels.get()), orientation,
                                1) == 0) {
    fail("unreadable TIFF: {}", stream.error);
  }
  return {image, orientation, true};
}

}  // namespace vit::codecs
#else
vit::codecs::Decoded vit::codecs::decode_tiff(std::string_view, const PixelReading&) {
  fail("this build has no TIFF (VIT_TIFF is off)");
}
#endif
