#include "image/decode.h"

#include <libexif/exif-data.h>

#include <algorithm>

#include "base/error.h"
#include "image/codecs.h"
#include "image/signature.h"

namespace vit {
namespace {

using namespace std::string_view_literals;

Image laid_on(int background, const Image& rgba, bool premultiplied) {
  Image rgb = Image::make(rgba.width, rgba.height, 3);
  const uint8_t* from = rgba.pixels.get();
  uint8_t* to = rgb.pixels.get();
  for (int64_t left = rgba.width * rgba.height; left > 0; --left, from += 4, to += 3) {
    const int alpha = from[3];
    for (int c = 0; c < 3; ++c) {
      const int colour = premultiplied ? from[c] : (from[c] * alpha + 127) / 255;
      to[c] = static_cast<uint8_t>(std::min(255, colour + (background * (255 - alpha) + 127) / 255));
    }
  }
  return rgb;
}

}  // namespace

codecs::Decoded codecs::decode(std::string_view bytes, int64_t wanted_side, const PixelReading& reading) {
  switch (format_of(bytes)) {
    case ImageFormat::jpeg:
      return decode_jpeg(bytes, wanted_side);
    case ImageFormat::png:
      return decode_png(bytes);
    case ImageFormat::bmp_or_gif:
      return decode_bmp_or_gif(bytes);
    case ImageFormat::pnm:
      return decode_pnm(bytes);
    case ImageFormat::webp:
      return decode_webp(bytes);
    case ImageFormat::tiff:
      return decode_tiff(bytes, reading);
    case ImageFormat::heif:
      return decode_heif(bytes);
    case ImageFormat::unknown:
      break;
  }
  if (const auto format = unread_format_of(bytes); !format.empty())
    fail("{} is not read; convert it to PNG or JPEG", format);
  throw Error(bytes.empty() ? "the file is empty" : "not an image in a known format");
}

Image codecs::levels_of(const Decoded& decoded, const PixelReading& reading) {
  if (!decoded.deep) return decoded.image;
  return to_levels(*decoded.deep, decoded.deep->full_scale == 255 ? std::nullopt : reading.range);
}

void codecs::check_size(int64_t width, int64_t height) {
  if (width < 1 || height < 1) fail("the image has no pixels");
  if (width > kMaxPixels / height)
    fail("{}x{} is beyond the limit of {} megapixels", width, height, kMaxPixels / 1'000'000);
}

void codecs::cut_off() { fail("the file is cut off"); }

int codecs::exif_orientation(std::string_view exif) {
  constexpr auto kPrefix = "Exif\0\0"sv;
  const std::string block = std::string(exif.starts_with(kPrefix) ? ""sv : kPrefix).append(exif);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(exif_data_new(), &exif_data_unref);
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), unsigned_bytes(block), static_cast<unsigned>(block.size()));
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size < 2) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  return entry->format == EXIF_FORMAT_LONG ? static_cast<int>(exif_get_long(entry->data, order))
                                           : exif_get_short(entry->data, order);
}

Image decode_image(std::string_view bytes, int64_t wanted_side, const PixelReading& reading) {
  try {
    const codecs::Decoded decoded = codecs::decode(bytes, wanted_side, reading);
    const Image image = codecs::levels_of(decoded, reading);
    const auto background = static_cast<int>(reading.background.value_or(255));
    return orient(image.channels == 4 ? laid_on(background, image, decoded.premultiplied) : image, decoded.orientation);
  } catch (const std::bad_alloc&) {
    fail("not enough memory to decode it");
  }
}

}  // namespace vit
