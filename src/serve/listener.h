#pragma once

#define CPPHTTPLIB_LISTEN_BACKLOG 1024  // NOLINT(*-macro-usage): its own 5 turns a burst of clients away.
#include <httplib.h>

namespace vit::serve {

/// cpp-httplib's server, with a bound on connections and on the time that a client may take. Its own limits are on
/// each read, which a client that sends a byte now and then never reaches.
class Listener : public httplib::Server {
 public:
  Listener();
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() override;

  /// Takes no more connections, and ends those that are between requests.
  void wind_down();

 private:
  bool process_and_close_socket(socket_t socket) override;

  int winding_down_;  // An eventfd.
  std::atomic<int> connections_ = 0;
};

}  // namespace vit::serve
