#include "serve/listener.h"

#include <fmt/format.h>
#include <sys/eventfd.h>

#include <future>

#include "serve/limits.h"

namespace vit::serve {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr milliseconds kLinger{500};

/// One client's socket. Once the client has used up the server's patience, every read and write fails.
class Connection : public httplib::Stream {
 public:
  explicit Connection(socket_t socket) : socket_(socket) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  /// Closing with input unread would reset the connection, and the client could lose its reply.
  ~Connection() override {
    shutdown(socket_, SHUT_WR);
    patience_ = std::min<Clock::duration>(patience_, kLinger);
    for (const auto end = Clock::now() + kLinger; Clock::now() < end && receive() > 0;) continue;
    close(socket_);
  }

  /// False if none begins in time, or before `interruption` is readable.
  bool await_request(std::chrono::seconds longest, int interruption) {
    std::array<pollfd, 2> events{{{socket_, POLLIN, 0}, {interruption, POLLIN, 0}}};
    if (unread_.empty()) poll(events.data(), events.size(), static_cast<int>(milliseconds(longest).count()));
    const bool begins = !unread_.empty() || events[0].revents != 0;
    patience_ = begins ? kPatience : std::chrono::seconds(0);
    received_ = 0;
    return begins;
  }

  bool is_spent() const { return patience_ <= Clock::duration::zero(); }

  bool is_readable() const override { return !unread_.empty(); }
  bool wait_readable() const override { return is_readable() || wait_for(POLLIN); }
  bool wait_writable() const override { return wait_for(POLLOUT); }

  ssize_t read(char* to, size_t most) override {
    if (const ssize_t got = unread_.empty() ? receive() : 1; got <= 0) return got;
    const size_t count = unread_.copy(to, most);
    unread_.remove_prefix(count);
    return static_cast<ssize_t>(count);
  }

  ssize_t write(const char* from, size_t count) override {
    return transfer(POLLOUT, [&] { return send(socket_, from, count, MSG_DONTWAIT | MSG_NOSIGNAL); });
  }

  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return socket_; }
  time_t duration() const override { return 0; }

 private:
  ssize_t receive() {
    // A body that is refused is still read, so that its sender gets to the reply, but not without end.
    if (received_ > 2 * kMostBodyBytes) patience_ = {};
    if (is_spent()) return -1;
    const ssize_t got = transfer(POLLIN, [&] { return recv(socket_, buffer_.data(), buffer_.size(), MSG_DONTWAIT); });
    unread_ = {buffer_.data(), static_cast<size_t>(std::max<ssize_t>(got, 0))};
    received_ += unread_.size();
    return got;
  }

  template <class Attempt>
  ssize_t transfer(int16_t event, const Attempt& attempt) {
    ssize_t count = attempt();
    while (count < 0 && errno == EAGAIN && wait_for(event)) count = attempt();
    const std::chrono::microseconds earned(std::max<ssize_t>(count, 0) * std::micro::den / kSlowestRate);
    if (!is_spent()) patience_ = std::min<Clock::duration>(patience_ + earned, kPatience);
    return count;
  }

  bool wait_for(int16_t event) const {
    pollfd wanted{socket_, event, 0};
    const auto start = Clock::now();
    const bool is_ready =
        !is_spent() && poll(&wanted, 1, static_cast<int>(std::chrono::ceil<milliseconds>(patience_).count())) > 0;
    patience_ = is_ready ? patience_ - (Clock::now() - start) : Clock::duration::zero();
    return is_ready;
  }

  socket_t socket_;
  std::array<char, size_t{1} << 15> buffer_{};
  std::string_view unread_;
  size_t received_ = 0;  // In this request.
  mutable Clock::duration patience_ = kPatience;
};

/// A connection keeps its thread while it lasts, so a pool would leave clients waiting behind idle ones.
class ThreadEach : public httplib::TaskQueue {
 public:
  bool enqueue(std::function<void()> work) override {
    std::erase_if(threads_,
                  [](const auto& each) { return each.wait_for(milliseconds(0)) == std::future_status::ready; });
    // Those beyond the limit last only as long as it takes to say so.
    if (std::ssize(threads_) >= int64_t{2} * kMostConnections) return false;
    try {
      threads_.push_back(std::async(std::launch::async, std::move(work)));
    } catch (const std::system_error&) {
      return false;
    }
    return true;
  }

  void shutdown() override { threads_.clear(); }

 private:
  std::vector<std::future<void>> threads_;
};

void turn_away(httplib::Stream& connection) {
  const std::string body = fmt::format(R"({{"error":"the server has {} connections already"}})", kMostConnections);
  connection.write(fmt::format(
      "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nContent-Length: {}\r\nRetry-After: 1\r\n"
      "Connection: close\r\n\r\n{}",
      body.size(), body));
}

}  // namespace

Listener::Listener() : winding_down_(eventfd(0, EFD_CLOEXEC)) {
  new_task_queue = [] { return new ThreadEach; };  // NOLINT(cppcoreguidelines-owning-memory)
  set_tcp_nodelay(true);
  set_keep_alive_timeout(kMostIdle);
  set_keep_alive_max_count(std::numeric_limits<int>::max());
  // By default a second server could take the same port, and get half of the requests.
  set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
}

Listener::~Listener() { close(winding_down_); }

void Listener::wind_down() {
  wait_until_ready();
  stop();
  eventfd_write(winding_down_, 1);
}

bool Listener::process_and_close_socket(socket_t socket) {
  Connection connection(socket);
  bool is_closed = ++connections_ > kMostConnections;
  if (is_closed) turn_away(connection);
  for (auto longest = kPatience; !is_closed && connection.await_request(longest, winding_down_); longest = kMostIdle) {
    const bool is_last = svr_sock_ == INVALID_SOCKET;
    bool is_well_formed = false;
    const auto note_headers = [&](httplib::Request&) { is_well_formed = true; };
    const bool replied = process_request(connection, "", 0, "", 0, is_last, is_closed, note_headers);
    is_closed |= is_last || !replied || !is_well_formed || connection.is_spent();
  }
  --connections_;
  return true;
}

}  // namespace vit::serve
