#if VIT_TIFF
#include "image/tiff_samples.h"

#include <hwy/base.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"

namespace vit::codecs {
namespace {

constexpr int64_t kLargestBlock = int64_t{1} << 30;

template <class Value>
Value field(TIFF* tiff, uint32_t tag) {
  Value value = 0;
  TIFFGetFieldDefaulted(tiff, tag, &value);
  return value;
}

template <class Stored>
float stored_as(const uint8_t* row, int64_t index, int /*bits*/) {
  Stored value;
  hwy::CopyBytes<sizeof(Stored)>(row + index * sizeof(Stored), &value);
  return hwy::ConvertScalarTo<float>(value);
}

/// Samples of 10, 12 or 14 bits follow each other with no gap, highest bit first.
float packed(const uint8_t* row, int64_t index, int bits) {
  uint32_t value = 0;
  for (int64_t bit = index * bits; bit < (index + 1) * bits; ++bit)
    value = value << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
  return static_cast<float>(value);
}

auto sample_reader(int format, int bits) {
  const bool is_signed = format == SAMPLEFORMAT_INT;
  if (format == SAMPLEFORMAT_IEEEFP && bits == 16) return stored_as<hwy::float16_t>;
  if (format == SAMPLEFORMAT_IEEEFP && bits == 32) return stored_as<float>;
  if (format == SAMPLEFORMAT_IEEEFP && bits == 64) return stored_as<double>;
  if (is_signed || format == SAMPLEFORMAT_UINT) {
    if (bits == 8) return is_signed ? stored_as<int8_t> : stored_as<uint8_t>;
    if (bits == 16) return is_signed ? stored_as<int16_t> : stored_as<uint16_t>;
    if (bits == 32) return is_signed ? stored_as<int32_t> : stored_as<uint32_t>;
    if (bits < 16 && !is_signed) return packed;
  }
  fail("TIFF samples of {} bits in format {} are not supported", bits, format);
}

/// Counted from 0: one or three colours, and then any alpha.
std::vector<int64_t> bands_to_read(TIFF* tiff, const std::vector<int64_t>& chosen) {
  const int64_t count = field<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL);
  if (!chosen.empty() && count > 1) {
    if (std::ranges::max(chosen) > count)
      fail("it has {} bands, but preprocess.bands asks for band {}", count, std::ranges::max(chosen));
    std::vector<int64_t> bands = chosen;
    for (int64_t& band : bands) --band;
    return bands;
  }
  uint16_t extras = 0;
  const uint16_t* kinds = nullptr;
  TIFFGetFieldDefaulted(tiff, TIFFTAG_EXTRASAMPLES, &extras, &kinds);
  const bool ends_in_alpha = extras > 0 && kinds[extras - 1] != EXTRASAMPLE_UNSPECIFIED;
  const int64_t colours = count - (ends_in_alpha ? 1 : 0);
  const bool is_rgb = colours >= 3 && field<uint16_t>(tiff, TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_RGB;
  if (!is_rgb && colours != 1 && colours != 3) {
    fail(
        "it has {} bands, and does not say which are red, green and blue; choose one or three, as in --set "
        "'preprocess.bands=[4,3,2]'",
        colours);
  }
  std::vector<int64_t> bands = colours == 1 ? std::vector<int64_t>{0} : std::vector<int64_t>{0, 1, 2};
  if (ends_in_alpha) bands.push_back(count - 1);
  return bands;
}

/// Reads tiles, or strips, which are tiles as wide as the picture. Each holds all bands, or else one.
class BlockReader {
 public:
  BlockReader(TIFF* tiff, const DeepImage& image)
      : tiff_(tiff),
        bits_(field<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE)),
        tiled_(TIFFIsTiled(tiff) != 0),
        planar_(field<uint16_t>(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE),
        stride_(planar_ ? 1 : field<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL)),
        across_(tiled_ ? field<uint32_t>(tiff, TIFFTAG_TILEWIDTH) : image.width),
        down_(
            std::min<int64_t>(image.height, field<uint32_t>(tiff, tiled_ ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP))),
        row_bytes_((across_ * stride_ * bits_ + 7) / 8) {
    if (across_ < 1 || down_ < 1 || row_bytes_ > kLargestBlock / down_)
      fail("unreadable TIFF: its strips or tiles are too large");
    block_.resize(row_bytes_ * down_);
  }

  void read(const std::vector<int64_t>& bands, DeepImage& image) {
    for (int64_t top = 0; top < image.height; top += down_) {
      for (int64_t left = 0; left < image.width; left += across_) {
        const Box box{left, top, std::min(across_, image.width - left), std::min(down_, image.height - top)};
        for (int64_t c = 0; c < std::ssize(bands); ++c) {
          if (planar_ || c == 0) load(box, bands[c]);
          copy(box, bands[c], c, image);
        }
      }
    }
  }

 private:
  void load(const Box& box, int64_t band) {
    const int64_t plane = planar_ ? band : 0;
    const tmsize_t got =
        tiled_ ? TIFFReadEncodedTile(tiff_, TIFFComputeTile(tiff_, box.x, box.y, 0, plane), block_.data(),
                                     std::ssize(block_))
               : TIFFReadEncodedStrip(tiff_, TIFFComputeStrip(tiff_, box.y, plane), block_.data(), std::ssize(block_));
    if (got < box.height * row_bytes_) fail("unreadable TIFF: it is damaged or cut off");
  }

  void copy(const Box& box, int64_t band, int64_t channel, DeepImage& image) const {
    const auto sample_at = sample_reader(field<uint16_t>(tiff_, TIFFTAG_SAMPLEFORMAT), bits_);
    for (int64_t y = 0; y < box.height; ++y) {
      float* to = &image.samples[((box.y + y) * image.width + box.x) * image.channels() + channel];
      for (int64_t x = 0; x < box.width; ++x)
        to[x * image.channels()] = sample_at(&block_[y * row_bytes_], x * stride_ + (planar_ ? 0 : band), bits_);
    }
  }

  TIFF* tiff_;
  int bits_;
  bool tiled_;
  bool planar_;
  int64_t stride_;  // Samples from one pixel to the next.
  int64_t across_;
  int64_t down_;
  int64_t row_bytes_;
  std::vector<uint8_t> block_;
};

}  // namespace

std::optional<DeepImage> read_tiff_samples(TIFF* tiff, int64_t width, int64_t height,
                                           const std::vector<int64_t>& chosen) {
  const auto photometric = field<uint16_t>(tiff, TIFFTAG_PHOTOMETRIC);
  const int bits = field<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE);
  const bool is_unsigned = field<uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_UINT;
  if (photometric == PHOTOMETRIC_CFA) fail("it is a camera's RAW file; export it as a JPEG");
  if (photometric > PHOTOMETRIC_RGB || bits < 8) return std::nullopt;
  const std::vector<int64_t> bands = bands_to_read(tiff, chosen);
  const bool is_all_bands = chosen.empty() && std::ssize(bands) == field<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL);
  if (bits == 8 && is_unsigned && is_all_bands && (bands.size() > 2) == (photometric == PHOTOMETRIC_RGB))
    return std::nullopt;

  DeepImage image{width, height, bands.size() > 2 ? 3 : 1, bands.size() % 2 == 0};
  if (is_unsigned && bits <= 16) image.full_scale = std::exp2(bits) - 1;
  image.samples.resize(width * height * image.channels());
  BlockReader(tiff, image).read(bands, image);
  for (int64_t i = 0; photometric == PHOTOMETRIC_MINISWHITE && i < width * height; ++i) {
    float& value = image.samples[i * image.channels()];
    value = static_cast<float>(image.full_scale) - value;
  }
  return image;
}

}  // namespace vit::codecs
#endif
