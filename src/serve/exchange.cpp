#include "serve/exchange.h"

#include <openssl/evp.h>

#include "serve/limits.h"

namespace vit::serve {
namespace {

constexpr int kDeepestJson = 8;
/// Parsed, a list of small numbers takes many times the room of its text.
constexpr size_t kMostJsonParts = 8 * kMostPicturesInRequest;

unsigned char* writable(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }
const unsigned char* readable(std::string_view bytes) { return reinterpret_cast<const unsigned char*>(bytes.data()); }

}  // namespace

Reply json_reply(const Json& value) { return {value.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n"}; }

Reply page_reply(const char* html) {
  constexpr auto kPolicy =
      "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' blob: data:; "
      "style-src 'unsafe-inline'; frame-ancestors 'none'";
  return {html, "text/html; charset=utf-8", {{"Content-Security-Policy", kPolicy}}};
}

Reply script_reply(const char* script) { return {script, "text/javascript; charset=utf-8"}; }

Json parse_object(std::string_view text) {
  size_t parts = 0;
  const auto bounded = [&](int depth, Json::parse_event_t, const Json&) {
    if (depth > kDeepestJson || ++parts > kMostJsonParts)
      refuse(400, "the JSON has too many parts; send image files in base64, not their pixels");
    return true;
  };
  Json value = Json::parse(text, bounded, /*allow_exceptions=*/false);
  if (!value.is_object()) refuse(400, "the body is not a JSON object");
  return value;
}

std::string to_base64(std::string_view bytes) {
  std::string text(EVP_ENCODE_LENGTH(bytes.size()), '\0');
  text.resize(EVP_EncodeBlock(writable(text), readable(bytes), static_cast<int>(bytes.size())));
  return text;
}

std::string from_base64(std::string_view text) {
  if (text.starts_with("data:")) text.remove_prefix(text.find(',') + 1);
  const std::unique_ptr<EVP_ENCODE_CTX, decltype(&EVP_ENCODE_CTX_free)> decoder(EVP_ENCODE_CTX_new(),
                                                                                &EVP_ENCODE_CTX_free);
  EVP_DecodeInit(decoder.get());
  std::string bytes(EVP_DECODE_LENGTH(text.size()), '\0');
  int most = 0;
  int rest = 0;
  if (EVP_DecodeUpdate(decoder.get(), writable(bytes), &most, readable(text), static_cast<int>(text.size())) < 0 ||
      EVP_DecodeFinal(decoder.get(), writable(bytes) + most, &rest) < 0)
    refuse(400, "a picture must be an image file in base64; the server opens no path and fetches no address");
  bytes.resize(most + rest);
  return bytes;
}

}  // namespace vit::serve
