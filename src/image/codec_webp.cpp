#include "base/error.h"
#include "image/codecs.h"

#if VIT_WEBP
#include <webp/demux.h>

#include <algorithm>

vit::codecs::Decoded vit::codecs::decode_webp(std::string_view bytes) {
  int width = 0;
  int height = 0;
  if (WebPGetInfo(unsigned_bytes(bytes), bytes.size(), &width, &height) != 0) check_size(width, height);
  // The animation decoder also reads stills; of an animation it gives the first frame.
  const WebPData data{unsigned_bytes(bytes), bytes.size()};
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(WebPAnimDecoderNew(&data, nullptr),
                                                                                   &WebPAnimDecoderDelete);
  WebPAnimInfo info{};
  uint8_t* frame = nullptr;
  int time = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &info) == 0 ||
      WebPAnimDecoderGetNext(decoder.get(), &frame, &time) == 0) {
    fail("unreadable WebP: it is damaged or cut off");
  }
  Decoded result{Image::make(info.canvas_width, info.canvas_height, 4)};
  std::copy_n(frame, result.image.size(), result.image.pixels.get());
  WebPChunkIterator exif{};
  if (WebPDemuxGetChunk(WebPAnimDecoderGetDemuxer(decoder.get()), "EXIF", 1, &exif) != 0) {
    result.orientation = exif_orientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
    WebPDemuxReleaseChunkIterator(&exif);
  }
  return result;
}
#else
vit::codecs::Decoded vit::codecs::decode_webp(std::string_view) { fail("this build has no WebP (VIT_WEBP is off)"); }
#endif
