#include "serve/signal_watch.h"

#include <utility>

namespace vit::serve {

SignalWatch::SignalWatch() {
  sigemptyset(&signals_);
  sigaddset(&signals_, SIGTERM);
  sigaddset(&signals_, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  thread_ = std::jthread([this](const std::stop_token& stop) { wait(stop); });
}

SignalWatch::~SignalWatch() {
  thread_.request_stop();
  pthread_kill(thread_.native_handle(), SIGINT);
}

void SignalWatch::on_signal(std::function<void()> action) {
  const std::scoped_lock lock(mutex_);
  action_ = std::move(action);
}

void SignalWatch::wait(const std::stop_token& stop) {
  constexpr int kSignalBase = 128;
  bool has_acted = false;
  for (int signal = 0; sigwait(&signals_, &signal) == 0 && !stop.stop_requested();) {
    const std::scoped_lock lock(mutex_);
    // Supervisors send SIGTERM more than once, and kill when their patience ends.
    if (!action_ || (has_acted && signal == SIGINT)) std::_Exit(kSignalBase + signal);
    if (!std::exchange(has_acted, true)) action_();
  }
}

}  // namespace vit::serve
