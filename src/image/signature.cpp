#include "image/signature.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace vit {

using namespace std::string_view_literals;

ImageFormat format_of(std::string_view bytes) {
  const auto has = [&](size_t offset, std::initializer_list<std::string_view> options) {
    return offset < bytes.size() &&
           std::ranges::any_of(options, [&](auto option) { return bytes.substr(offset).starts_with(option); });
  };
  if (has(0, {"\xff\xd8"})) return ImageFormat::jpeg;
  if (has(0, {"\x89PNG"})) return ImageFormat::png;
  if (has(0, {"GIF87a", "GIF89a"}) || (has(0, {"BM"}) && has(15, {"\0\0\0"sv}))) return ImageFormat::bmp_or_gif;
  if (has(0, {"P1", "P2", "P3", "P4", "P5", "P6"}) && has(2, {"\n", "\r", " "})) return ImageFormat::pnm;
  if (has(0, {"RIFF"}) && has(8, {"WEBP"})) return ImageFormat::webp;
  if (has(0, {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv})) return ImageFormat::tiff;
  if (has(4, {"ftyp"}) && has(8, {"hei", "hev", "mif1", "msf1", "avif", "avis"})) return ImageFormat::heif;
  return ImageFormat::unknown;
}

bool has_image_signature(std::string_view start) { return format_of(start) != ImageFormat::unknown; }

bool has_image_extension(std::string_view path) {
  constexpr std::array kExtensions{"jpg"sv,  "jpeg"sv, "jpe"sv, "jfif"sv, "png"sv, "webp"sv, "bmp"sv,  "gif"sv, "tif"sv,
                                   "tiff"sv, "pnm"sv,  "ppm"sv, "pgm"sv,  "pbm"sv, "heic"sv, "heif"sv, "avif"sv};
  const size_t dot = path.rfind('.');
  return dot != std::string_view::npos && std::ranges::count(kExtensions, lowercase(path.substr(dot + 1))) > 0;
}

}  // namespace vit
