#pragma once

#include <fmt/format.h>

#include "vit/options.h"
#include "vit/text.h"

namespace vit {

class Log {
 public:
  /// Says nothing.
  Log() = default;
  explicit Log(LogCallback sink) : sink_(std::move(sink)) {}

  template <class... Args>
  void info(fmt::format_string<Args...> message, Args&&... args) const {
    if (sink_) sink_(LogLevel::info, printable(fmt::format(message, std::forward<Args>(args)...)));
  }

  template <class... Args>
  void detail(fmt::format_string<Args...> message, Args&&... args) const {
    if (sink_) sink_(LogLevel::detail, printable(fmt::format(message, std::forward<Args>(args)...)));
  }

  template <class... Args>
  void warn(fmt::format_string<Args...> message, Args&&... args) const {
    if (sink_) sink_(LogLevel::warning, printable(fmt::format(message, std::forward<Args>(args)...)));
  }

 private:
  LogCallback sink_;
};

}  // namespace vit
