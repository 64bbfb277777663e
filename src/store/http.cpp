#include "store/http.h"

#include <curl/curl.h>

#include <array>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace vit::http {
namespace {

constexpr long kMaxRedirects = 10;
constexpr long kPatienceSeconds = 30;

class Request {
 public:
  Request(const std::string& url, const std::string& token) {
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "vit/" VIT_VERSION);
    set(CURLOPT_ACCEPT_ENCODING, "identity");
    set(CURLOPT_ERRORBUFFER, message_.data());
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, parse_integer(environment("HF_HUB_DOWNLOAD_TIMEOUT")).value_or(kPatienceSeconds));
    if (!token.empty()) {  // libcurl keeps credentials from any other scheme, host or port.
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, token.c_str());
    }
    for (const auto* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
      if (const std::string bundle = environment(variable); !bundle.empty()) set(CURLOPT_CAINFO, bundle.c_str());
    }
  }

  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle(), option, value);
  }

  void perform() {
    const CURLcode code = curl_easy_perform(handle());
    if (code != CURLE_OK) throw Unreachable(message_[0] != '\0' ? message_.data() : curl_easy_strerror(code));
  }

  CURL* handle() const { return curl_.get(); }

 private:
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), &curl_easy_cleanup};
  std::array<char, CURL_ERROR_SIZE> message_{};
};

std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), &curl_url_cleanup);
  curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0);
  std::string origin;
  for (const CURLUPart part : {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT}) {
    char* text = nullptr;
    if (curl_url_get(parsed.get(), part, &text, CURLU_DEFAULT_PORT) == CURLUE_OK) origin.append(text).append(" ");
    curl_free(text);
  }
  return origin;
}

struct Receiver {
  const std::function<void(std::string_view)>* receive;
  std::exception_ptr error;

  static size_t write(const char* bytes, size_t /*one*/, size_t count, void* self) {
    try {
      (*static_cast<Receiver*>(self)->receive)({bytes, count});
      return count;
    } catch (...) {
      static_cast<Receiver*>(self)->error = std::current_exception();
      return 0;
    }
  }
};

}  // namespace

Response head(std::string url, const std::string& token) {
  for (long hop = 0; hop < kMaxRedirects; ++hop) {
    Request request(url, token);
    request.set(CURLOPT_NOBODY, 1L);
    request.perform();
    const char* next = nullptr;
    curl_easy_getinfo(request.handle(), CURLINFO_REDIRECT_URL, &next);
    if (next != nullptr && origin_of(next) == origin_of(url)) {
      url = next;
      continue;
    }
    Response response;
    curl_easy_getinfo(request.handle(), CURLINFO_RESPONSE_CODE, &response.status);
    for (curl_header* header = nullptr;
         (header = curl_easy_nextheader(request.handle(), CURLH_HEADER, -1, header)) != nullptr;) {
      response.headers[lowercase(header->name)] = header->value;
    }
    return response;
  }
  throw Unreachable("too many redirects");
}

void get(const std::string& url, const std::string& token, const std::function<void(std::string_view)>& receive) {
  Receiver receiver{&receive};
  Request request(url, token);
  request.set(CURLOPT_FOLLOWLOCATION, 1L);
  request.set(CURLOPT_MAXREDIRS, kMaxRedirects);
  request.set(CURLOPT_FAILONERROR, 1L);
  request.set(CURLOPT_WRITEFUNCTION, Receiver::write);
  request.set(CURLOPT_WRITEDATA, &receiver);
  try {
    request.perform();
  } catch (const Unreachable&) {
    if (receiver.error) std::rethrow_exception(receiver.error);
    throw;
  }
}

}  // namespace vit::http
