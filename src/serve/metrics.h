#pragma once

#include <array>
#include <map>
#include <mutex>
#include <string>

namespace vit::serve {

/// What a server has done. Any thread may call it.
class Metrics {
 public:
  void count_reply(int status, double seconds);
  void count_picture(const std::string& outcome);
  void count_reload(bool succeeded);

  /// In Prometheus' text format.
  std::string text(size_t pictures_waiting) const;

 private:
  using Counts = std::map<std::string, int64_t>;  ///< By a label's value.
  static constexpr std::array kBounds{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0};

  mutable std::mutex mutex_;
  Counts replies_;
  Counts pictures_;
  Counts reloads_{{"loaded", 0}, {"refused", 0}};
  std::array<int64_t, kBounds.size()> within_bound_{};
  int64_t all_replies_ = 0;
  double seconds_ = 0;
};

}  // namespace vit::serve
