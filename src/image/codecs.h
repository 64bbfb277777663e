#pragma once

#include <string_view>

#include "image/deep_image.h"

// One function per image library. decode.cpp chooses among them and applies the rules that all formats share.

namespace vit::codecs {

struct Decoded {
  Image image;  ///< RGB or RGBA.
  int orientation = 1;
  bool premultiplied = false;
  std::optional<DeepImage> deep;  ///< In place of `image`.
};

Decoded decode(std::string_view bytes, int64_t wanted_side, const PixelReading& reading);

/// RGB or RGBA, of either kind.
Image levels_of(const Decoded& decoded, const PixelReading& reading);

Decoded decode_jpeg(std::string_view bytes, int64_t wanted_side);
Decoded decode_png(std::string_view bytes);
Decoded decode_bmp_or_gif(std::string_view bytes);
Decoded decode_pnm(std::string_view bytes);
Decoded decode_webp(std::string_view bytes);
Decoded decode_tiff(std::string_view bytes, const PixelReading& reading);
Decoded decode_heif(std::string_view bytes);

/// Refuses sizes that are empty or beyond the limit, before any memory is spent on them.
void check_size(int64_t width, int64_t height);

/// From an EXIF block, with or without its "Exif" prefix; 1 if it gives none.
int exif_orientation(std::string_view exif);

[[noreturn]] void cut_off();

inline const uint8_t* unsigned_bytes(std::string_view bytes) { return reinterpret_cast<const uint8_t*>(bytes.data()); }

}  // namespace vit::codecs
