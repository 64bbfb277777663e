#include "serve/signal_watch.h"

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
  int signal = 0;
  sigwait(&signals_, &signal);
  const std::scoped_lock lock(mutex_);
  if (stop.stop_requested()) return;
  if (!action_) std::_Exit(kSignalBase + signal);
  action_();
}

}  // namespace vit::serve
