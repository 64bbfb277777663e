#pragma once

#include <csignal>
#include <functional>
#include <mutex>
#include <thread>

namespace vit::serve {

/// Takes SIGTERM and SIGINT from this thread and all that start after it, and acts on them on a thread of its own.
class SignalWatch {
 public:
  SignalWatch();
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

  /// Until this is called, a signal ends the process at once; so does a second Ctrl-C.
  void on_signal(std::function<void()> action);

 private:
  void wait(const std::stop_token& stop);

  sigset_t signals_{};
  std::mutex mutex_;
  std::function<void()> action_;
  std::jthread thread_;
};

}  // namespace vit::serve
