#include "base/error.h"
#include "image/codecs.h"

#if VIT_HEIF
#include <libheif/heif.h>

#include <algorithm>

vit::codecs::Decoded vit::codecs::decode_heif(std::string_view bytes) {
  const auto check = [](const heif_error& error) {
    if (error.code != heif_error_Ok) fail("unreadable HEIC or AVIF: {}", error.message);
  };
  [[maybe_unused]] static const heif_error started = heif_init(nullptr);
  const std::shared_ptr<heif_context> context(heif_context_alloc(), heif_context_free);
  check(heif_context_read_from_memory_without_copy(context.get(), bytes.data(), bytes.size(), nullptr));
  heif_image_handle* primary = nullptr;
  check(heif_context_get_primary_image_handle(context.get(), &primary));
  const std::shared_ptr<heif_image_handle> handle(primary, heif_image_handle_release);
  check_size(heif_image_handle_get_width(primary), heif_image_handle_get_height(primary));

  // libheif applies the file's own rotation and mirror, which these formats put above EXIF's.
  const std::shared_ptr<heif_decoding_options> options(heif_decoding_options_alloc(), heif_decoding_options_free);
  options->convert_hdr_to_8bit = 1;
  const bool alpha = heif_image_handle_has_alpha_channel(primary) != 0;
  heif_image* decoded = nullptr;
  check(heif_decode_image(primary, &decoded, heif_colorspace_RGB,
                          alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB, options.get()));
  const std::shared_ptr<heif_image> owner(decoded, heif_image_release);
  const Image image = Image::make(heif_image_get_width(decoded, heif_channel_interleaved),
                                  heif_image_get_height(decoded, heif_channel_interleaved), alpha ? 4 : 3);
  int stride = 0;
  const uint8_t* plane = heif_image_get_plane_readonly(decoded, heif_channel_interleaved, &stride);
  for (int64_t y = 0; y < image.height; ++y)
    std::copy_n(plane + y * stride, image.width * image.channels, image.at(0, y));
  return {image, 1, heif_image_handle_is_premultiplied_alpha(primary) != 0};
}
#else
vit::codecs::Decoded vit::codecs::decode_heif(std::string_view) {
  fail("this build has no HEIC or AVIF (VIT_HEIF is off)");
}
#endif
