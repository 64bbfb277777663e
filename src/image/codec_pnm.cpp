// stb ignores a PNM's maximum value and, in the versions that distributions ship, swaps its 16-bit samples.

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "image/codecs.h"

namespace vit::codecs {
namespace {

/// Takes the next number of the header, and the one space after it.
int64_t take_number(std::string_view& rest) {
  while (!rest.empty()) {
    const size_t end = std::min(rest.find_first_of(rest[0] == '#' ? "\r\n" : " \t\r\n"), rest.size() - 1);
    const std::string_view word = rest.substr(0, end);
    rest.remove_prefix(end + 1);
    if (word.empty() || word[0] == '#') continue;
    if (const auto number = parse_integer(word)) return *number;
    fail("unreadable PNM header");
  }
  cut_off();
}

}  // namespace

Decoded decode_pnm(std::string_view bytes) {
  if (bytes[1] < '5') fail("text and one-bit PNM are not supported");
  const int64_t channels = bytes[1] == '6' ? 3 : 1;
  bytes.remove_prefix(2);
  const int64_t width = take_number(bytes);
  const int64_t height = take_number(bytes);
  const int64_t maximum = take_number(bytes);
  check_size(width, height);
  if (maximum < 1 || maximum > 0xffff) fail("unreadable PNM header");
  const int64_t depth = maximum > 0xff ? 2 : 1;
  if (std::ssize(bytes) < width * height * channels * depth) cut_off();

  DeepImage image{width, height, channels, false, static_cast<double>(maximum)};
  image.samples.resize(width * height * channels);
  for (int64_t i = 0; i < std::ssize(image.samples); ++i) {
    const uint8_t* sample = unsigned_bytes(bytes) + i * depth;
    image.samples[i] = static_cast<float>(depth == 2 ? sample[0] * 256 + sample[1] : sample[0]);
  }
  return depth == 2 ? Decoded{.deep = std::move(image)} : Decoded{to_levels(image, std::nullopt)};
}

}  // namespace vit::codecs
