#pragma once

#include <fmt/format.h>

#include <functional>
#include <string_view>

namespace vit::log {

enum class Level : uint8_t { info, warning };

void write(Level level, std::string_view message);

/// Quiet keeps the warnings.
void set_quiet(bool quiet);

/// For all but one of the processes of a run, which would repeat each other.
void silence();

/// `hook` runs before each line, so that a progress bar can clear itself.
void set_before_line(std::function<void()> hook);

template <class... Args>
void info(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::info, fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::warning, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace vit::log
