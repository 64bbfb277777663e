#include "store/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <memory>
#include <thread>

#include "base/error.h"
#include "base/module.h"
#include "base/stopwatch.h"
#include "base/text.h"

namespace vit::http {
namespace {

constexpr long kMaxRedirects = 10;
constexpr long kPatienceSeconds = 30;
constexpr int kPollMilliseconds = 50;
constexpr int kMostRetries = 4;
constexpr double kFirstPauseSeconds = 0.5;
constexpr double kLongestPauseSeconds = 300;

/// It may go better in a moment. A missing network does not, and neither does a hub that has been silent for long.
class Hiccup : public Unreachable {
 public:
  Hiccup(const std::string& cause, double seconds) : Unreachable(cause), asked_pause(seconds) {}

  double asked_pause;
};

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
    // An archive brings its own certificates, since the place that libcurl was built to look in is on another machine.
    if (const fs::path own = library_folder() / "cacert.pem"; fs::exists(own)) set(CURLOPT_CAINFO, own.c_str());
    for (const auto* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
      if (const std::string bundle = environment(variable); !bundle.empty()) set(CURLOPT_CAINFO, bundle.c_str());
    }
  }

  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle(), option, value);
  }

  long status() const {
    long code = 0;
    curl_easy_getinfo(handle(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  void perform(const Context& context) {
    const CURLcode code = transfer(context);
    const std::string cause = message_[0] != '\0' ? message_.data() : curl_easy_strerror(code);
    if (status() == 408 || status() == 429 || status() >= 500) {
      curl_off_t seconds = 0;
      curl_easy_getinfo(handle(), CURLINFO_RETRY_AFTER, &seconds);
      throw Hiccup(fmt::format("HTTP {}", status()), static_cast<double>(seconds));
    }
    constexpr std::array kDropped{CURLE_PARTIAL_FILE, CURLE_GOT_NOTHING,  CURLE_SEND_ERROR,       CURLE_RECV_ERROR,
                                  CURLE_HTTP2,        CURLE_HTTP2_STREAM, CURLE_SSL_CONNECT_ERROR};
    const bool stalled_midway = code == CURLE_OPERATION_TIMEDOUT && status() != 0;
    if (std::ranges::count(kDropped, code) > 0 || stalled_midway) throw Hiccup(cause, 0);
    if (code != CURLE_OK) throw Unreachable(cause);
  }

  CURL* handle() const { return curl_.get(); }

 private:
  /// Unlike curl_easy_perform, this notices a request to stop while the server is silent.
  CURLcode transfer(const Context& context) const {
    const auto release = [this](CURLM* multi) {
      curl_multi_remove_handle(multi, handle());
      curl_multi_cleanup(multi);
    };
    const std::unique_ptr<CURLM, decltype(release)> multi(curl_multi_init(), release);
    curl_multi_add_handle(multi.get(), handle());
    int count = 0;
    while (curl_multi_perform(multi.get(), &count) == CURLM_OK && count > 0) {
      context.throw_if_stopping();
      curl_multi_poll(multi.get(), nullptr, 0, kPollMilliseconds, nullptr);
    }
    const CURLMsg* done = curl_multi_info_read(multi.get(), &count);
    return done != nullptr ? done->data.result : CURLE_FAILED_INIT;  // NOLINT(cppcoreguidelines-pro-type-union-access)
  }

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
  const Request* request = nullptr;
  size_t delivered = 0;
  size_t answered = 0;  ///< By this request.
  std::exception_ptr error;

  static size_t write(const char* bytes, size_t /*one*/, size_t count, void* opaque) {
    auto& self = *static_cast<Receiver*>(opaque);
    // A server that ignores the range starts again from the first byte.
    const size_t repeated = self.request->status() == 206 ? 0 : std::min(count, self.delivered - self.answered);
    self.answered += count;
    self.delivered += count - repeated;
    try {
      (*self.receive)({bytes + repeated, count - repeated});
      return count;
    } catch (...) {
      self.error = std::current_exception();
      return 0;
    }
  }
};

/// `progress` is a count that the attempts raise. One that does so earns a fresh set of retries.
template <class Attempt>
auto with_retries(const Context& context, const size_t& progress, const Attempt& attempt) {
  for (int retries = 0;; ++retries) {
    const size_t before = progress;
    try {
      return attempt();
    } catch (const Hiccup& hiccup) {
      if (progress > before) retries = 0;
      const double pause = std::max(hiccup.asked_pause, kFirstPauseSeconds * (1 << retries));
      if (retries == kMostRetries || pause > kLongestPauseSeconds) throw;
      context.log.warn("{}; trying again in {}", hiccup.what(), format_duration(pause));
      for (const Stopwatch watch; watch.seconds() < pause; context.throw_if_stopping())
        std::this_thread::sleep_for(std::chrono::milliseconds(kPollMilliseconds));
    }
  }
}

Response head_once(std::string url, const std::string& token, const Context& context) {
  for (long hop = 0; hop < kMaxRedirects; ++hop) {
    Request request(url, token);
    request.set(CURLOPT_NOBODY, 1L);
    request.perform(context);
    const char* next = nullptr;
    curl_easy_getinfo(request.handle(), CURLINFO_REDIRECT_URL, &next);
    if (next != nullptr && origin_of(next) == origin_of(url)) {
      url = next;
      continue;
    }
    Response response{request.status()};
    for (curl_header* header = nullptr;
         (header = curl_easy_nextheader(request.handle(), CURLH_HEADER, -1, header)) != nullptr;) {
      response.headers[lowercase(header->name)] = header->value;
    }
    return response;
  }
  throw Unreachable("too many redirects");
}

}  // namespace

Response head(const std::string& url, const std::string& token, const Context& context) {
  return with_retries(context, 0, [&] { return head_once(url, token, context); });
}

void get(const std::string& url, const std::string& token, const Context& context,
         const std::function<void(std::string_view)>& receive) {
  Receiver receiver{&receive};
  with_retries(context, receiver.delivered, [&] {
    Request request(url, token);
    receiver.request = &request;
    receiver.answered = 0;
    if (receiver.delivered > 0) request.set(CURLOPT_RANGE, fmt::format("{}-", receiver.delivered).c_str());
    request.set(CURLOPT_FOLLOWLOCATION, 1L);
    request.set(CURLOPT_MAXREDIRS, kMaxRedirects);
    request.set(CURLOPT_FAILONERROR, 1L);
    request.set(CURLOPT_WRITEFUNCTION, Receiver::write);
    request.set(CURLOPT_WRITEDATA, &receiver);
    try {
      request.perform(context);
    } catch (const Unreachable&) {
      if (receiver.error) std::rethrow_exception(receiver.error);
      throw;
    }
  });
}

}  // namespace vit::http
