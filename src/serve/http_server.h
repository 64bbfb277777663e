#pragma once

#include <memory>

#include "serve/access.h"
#include "serve/exchange.h"

namespace vit::serve {

/// What a server serves. All are called from many threads.
struct Site {
  std::function<Reply(const Request&)> answer;
  std::function<bool(const std::string& path)> needs_no_key;  ///< To be read.
  std::function<void(int status, double seconds)> on_replied;
};

/// HTTP within the bounds of limits.h, for the callers that `access` admits.
class HttpServer {
 public:
  /// Takes the port, or a free one for 0.
  HttpServer(const Access& access, int port, Site site);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  const std::string& address() const { return address_; }

  /// Until stop() is called from another thread, and the requests in flight have their replies.
  void run();
  void stop();

 private:
  class Routes;
  std::unique_ptr<Routes> routes_;
  std::string address_;
};

}  // namespace vit::serve
