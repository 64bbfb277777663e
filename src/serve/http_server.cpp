#include "serve/http_server.h"

#include "serve/limits.h"
#include "serve/listener.h"

namespace vit::serve {
namespace {

using Handling = httplib::Server::HandlerResponse;

/// One request's part of the bytes that the server holds.
class HeldBytes {
 public:
  explicit HeldBytes(std::atomic<size_t>& all) : all_(&all) {}
  HeldBytes(const HeldBytes&) = delete;
  HeldBytes& operator=(const HeldBytes&) = delete;
  ~HeldBytes() { *all_ -= own_; }

  void add(size_t count) {
    own_ += count;
    if (all_->fetch_add(count) + count > kMostBytesHeld)
      refuse(503, "the server has too many uploads at once; try again");
    require_small(own_);
  }

  static void require_small(size_t body_bytes) {
    if (body_bytes > kMostBodyBytes) refuse(413, "a request may have up to {} MiB", kMostBodyBytes >> 20);
  }

 private:
  std::atomic<size_t>* all_;
  size_t own_ = 0;
};

Request request_of(const httplib::Request& sent) {
  return {.is_post = sent.method == "POST",
          .path = sent.path,
          .query = {sent.params.begin(), sent.params.end()},
          .header = [&sent](const char* name) { return sent.get_header_value(name); },
          .is_form = sent.is_multipart_form_data()};
}

void read_body(const httplib::ContentReader& reader, HeldBytes& held, Request& request) {
  std::string* target = &request.body;
  const auto append = [&](const char* bytes, size_t count) {
    held.add(count);
    target->append(bytes, count);
    return true;
  };
  const auto begin_file = [&](const httplib::FormData& part) {
    if (request.files.size() == kMostPicturesInRequest)
      refuse(413, "a request may have up to {} pictures", kMostPicturesInRequest);
    target = &request.files.emplace_back(part.filename.empty() ? part.name : part.filename).bytes;
    return true;
  };
  if (!(request.is_form ? reader(begin_file, append) : reader(append)))
    refuse(400, "the request's body is malformed, or did not arrive in time");
}

void fill(httplib::Response& response, int status, Reply reply) {
  response.status = status;
  response.set_content(std::move(reply.body), reply.type);
  for (const auto& [name, value] : reply.headers) response.set_header(name, value);
}

void fill_with_error(httplib::Response& response, int status, const std::string& message) {
  fill(response, status, json_reply({{"error", message}}));
  if (status == 401) response.set_header("WWW-Authenticate", "Bearer");
  if (status == 503) response.set_header("Retry-After", "1");
}

/// Returns whether `work` got through.
bool attempt(httplib::Response& response, const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const Refusal& refusal) {
    fill_with_error(response, refusal.status, refusal.what());
  } catch (const Json::exception& error) {
    fill_with_error(response, 400, fmt::format("the request's JSON is not as expected: {}", error.what()));
  } catch (const std::exception& error) {
    fill_with_error(response, 500, error.what());
  }
  return false;
}

}  // namespace

class HttpServer::Routes : public Listener {
 public:
  Routes(Access access, Site site) : access_(std::move(access)), site_(std::move(site)) {
    set_payload_max_length(2 * kMostBodyBytes);  // Our own limit comes first, and has a message.
    set_default_headers({{"X-Content-Type-Options", "nosniff"}, {"Cache-Control", "no-store"}});
    set_expect_100_continue_handler([this](const auto& sent, auto& response) {
      return attempt(response, [&] { admit(sent); }) ? 100 : response.status;
    });
    set_pre_routing_handler([this](const auto& sent, auto& response) {
      const bool is_admitted = attempt(response, [&] { admit(sent); });
      if (is_admitted && sent.method == "POST") return Handling::Unhandled;
      if (is_admitted) attempt(response, [&] { fill(response, 200, site_.answer(request_of(sent))); });
      return Handling::Handled;
    });
    Post("[^]*", [this](const auto& sent, auto& response, const httplib::ContentReader& reader) {
      attempt(response, [&] {
        HeldBytes held(held_bytes_);
        Request request = request_of(sent);
        read_body(reader, held, request);
        fill(response, 200, site_.answer(request));
      });
    });
    set_error_handler([](const httplib::Request&, httplib::Response& response) {
      if (response.body.empty()) fill_with_error(response, response.status, httplib::status_message(response.status));
    });
    set_post_routing_handler([this](const httplib::Request& sent, const httplib::Response& response) {
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - sent.start_time_;
      site_.on_replied(response.status, taken.count());
    });
  }

 private:
  /// Before the body is read.
  void admit(const httplib::Request& sent) const {
    const Caller caller{sent.get_header_value("Host"), sent.get_header_value("Origin"),
                        sent.get_header_value("Authorization")};
    const bool reads = sent.method == "GET" || sent.method == "HEAD";
    refuse_other_sites(access_, caller);
    if (!reads || !site_.needs_no_key(sent.path)) require_key(access_, caller);
    if (!reads && sent.method != "POST") refuse(405, "the server takes only GET and POST");
    HeldBytes::require_small(sent.get_header_value_u64("Content-Length"));
    if (sent.get_header_value("Content-Encoding", "identity") != "identity")
      refuse(415, "send the body as it is; pictures gain nothing from being compressed again");
  }

  Access access_;
  Site site_;
  std::atomic<size_t> held_bytes_ = 0;
};

HttpServer::HttpServer(const Access& access, int port, Site site)
    : routes_(std::make_unique<Routes>(access, std::move(site))) {
  const std::string& host = access.host;
  errno = 0;
  const int taken = port == 0 ? routes_->bind_to_any_port(host) : port;
  if (taken < 0 || (port != 0 && !routes_->bind_to_port(host, port))) {
    throw Error(fmt::format("cannot listen on {}, port {}: {}", host, port,
                            errno == EADDRINUSE ? "it is in use; choose another with --port"
                            : errno == EACCES   ? "that port is not for ordinary users"
                                                : "that is no address of this machine"));
  }
  address_ = fmt::format("http://{}:{}", host.contains(':') ? "[" + host + "]" : host, taken);
}

HttpServer::~HttpServer() = default;

void HttpServer::run() {
  if (!routes_->listen_after_bind()) throw Error("the server can take no more connections");
}

void HttpServer::stop() { routes_->wind_down(); }

}  // namespace vit::serve
