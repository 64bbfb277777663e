#include <array>
#include <cstdio>
// libjpeg's headers need <cstdio> first, and each other in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/error.h"
#include "image/codecs.h"
#include "image/resize.h"

namespace vit::codecs {
namespace {

/// A small progressive file can hold thousands of scans, each of which costs a pass over the picture.
constexpr int kMaxScans = 500;

[[noreturn]] void on_error(j_common_ptr info) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  info->err->format_message(info, message.data());
  fail("unreadable JPEG: {}", message.data());
}

/// libjpeg only warns when it makes pixels up. Its other warnings, such as stray bytes, lose nothing.
void on_message(j_common_ptr info, int /*level*/) {
  const int code = info->err->msg_code;
  if (code == JWRN_JPEG_EOF) cut_off();
  if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) on_error(info);
}

void on_progress(j_common_ptr info) {
  if (reinterpret_cast<j_decompress_ptr>(info)->input_scan_number > kMaxScans) {
    fail("the JPEG has more than {} scans", kMaxScans);
  }
}

int orientation_of(const jpeg_decompress_struct& info) {
  for (const auto* marker = info.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view block(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (block.starts_with("Exif")) return exif_orientation(block);
  }
  return 1;
}

/// Inks are stored inverted, as Adobe's programs write them.
Image rgb_of_cmyk(const Image& cmyk) {
  Image rgb = Image::make(cmyk.width, cmyk.height, 3);
  for (int64_t i = 0; i < cmyk.width * cmyk.height; ++i) {
    const uint8_t* ink = cmyk.at(i, 0);
    for (int c = 0; c < 3; ++c) rgb.at(i, 0)[c] = static_cast<uint8_t>((ink[c] * ink[3] + 127) / 255);
  }
  return rgb;
}

}  // namespace

Decoded decode_jpeg(std::string_view bytes, int64_t wanted_side) {
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = on_progress};
  jpeg_decompress_struct info{.err = jpeg_std_error(&errors)};
  errors.error_exit = on_error;
  errors.emit_message = on_message;
  jpeg_create_decompress(&info);
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> owner(&info,
                                                                                          &jpeg_destroy_decompress);
  info.progress = &progress;
  jpeg_mem_src(&info, unsigned_bytes(bytes), bytes.size());
  jpeg_save_markers(&info, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&info, TRUE);
  check_size(info.image_width, info.image_height);

  const bool inks = info.num_components == 4;
  info.out_color_space = inks ? JCS_CMYK : JCS_RGB;
  info.scale_num = info.scale_denom = 1;
  const int64_t short_side = std::min(info.image_width, info.image_height);
  while (wanted_side > 0 && info.scale_denom < 8 && short_side / info.scale_denom / 2 >= 2 * wanted_side) {
    info.scale_denom *= 2;
  }
  jpeg_start_decompress(&info);
  const Image image = Image::make(info.output_width, info.output_height, info.output_components);
  while (info.output_scanline < info.output_height) {
    JSAMPROW row = image.at(0, info.output_scanline);
    jpeg_read_scanlines(&info, &row, 1);
  }
  Image rgb = inks ? rgb_of_cmyk(image) : image;
  if (const double scale = info.scale_denom; scale > 1) {
    // libjpeg rounds the size up, which would stretch the picture by a part of a pixel.
    rgb = trimmed(rgb, info.image_width / scale, info.image_height / scale);
    rgb.full_width = info.image_width;
    rgb.full_height = info.image_height;
  }
  return {rgb, orientation_of(info)};
}

}  // namespace vit::codecs
