#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace vit::test {

/// A one-request-at-a-time HTTP server on the loopback interface.
class Server {
 public:
  /// `answer` maps a request's head to the bytes to send back.
  explicit Server(std::function<std::string(const std::string&)> answer);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  std::string url() const { return "http://127.0.0.1:" + std::to_string(port_); }
  std::vector<std::string> requests() const;

 private:
  void serve();

  std::function<std::string(const std::string&)> answer_;
  int socket_;
  int port_ = 0;
  mutable std::mutex mutex_;
  std::vector<std::string> requests_;
  std::thread thread_;
};

}  // namespace vit::test
