#include "image/signature.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace vit {

using namespace std::string_view_literals;

bool has_extension(std::string_view path, std::initializer_list<std::string_view> extensions) {
  const size_t dot = path.rfind('.');
  return dot != std::string_view::npos && std::ranges::count(extensions, lowercase(path.substr(dot + 1))) > 0;
}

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

std::string_view unread_format_of(std::string_view bytes) {
  constexpr std::array kFormats{std::pair{"\0\0\0\fjP  "sv, "JPEG 2000"sv},
                                std::pair{"\xff\x4f\xff\x51"sv, "JPEG 2000"sv},
                                std::pair{"\0\0\0\fJXL "sv, "JPEG XL"sv},
                                std::pair{"\xff\x0a"sv, "JPEG XL"sv},
                                std::pair{"8BPS\0"sv, "Photoshop"sv},
                                std::pair{"v/1\x01"sv, "OpenEXR"sv},
                                std::pair{"qoif"sv, "QOI"sv}};
  for (const auto& [signature, name] : kFormats) {
    if (bytes.starts_with(signature)) return name;
  }
  return "";
}

bool has_image_signature(std::string_view start) {
  return format_of(start) != ImageFormat::unknown || !unread_format_of(start).empty();
}

bool has_image_extension(std::string_view path) {
  return has_extension(path, {"jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "gif", "tif", "tiff", "pnm", "ppm",
                              "pgm", "pbm", "heic", "heif", "avif"}) ||
         has_extension(path, {"jp2", "j2k", "jpx", "jpf", "jxl", "jxr", "psd", "exr", "tga", "pcx", "qoi", "dds", "dcm",
                              "dicom", "svg", "fits"}) ||
         has_raw_extension(path);
}

bool has_raw_extension(std::string_view path) {
  return has_extension(path, {"nef", "nrw", "cr2", "cr3", "crw", "arw", "sr2", "srf", "dng", "orf", "rw2", "raf",
                              "pef", "srw", "3fr", "iiq", "erf", "mef", "mos", "kdc", "dcr", "x3f", "rwl"});
}

}  // namespace vit
