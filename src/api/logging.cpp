#include "api/logging.h"

#include <atomic>
#include <cstdio>

namespace vit {
namespace {

std::atomic<bool>& is_quiet() {
  static std::atomic<bool> quiet = false;
  return quiet;
}

std::atomic<bool>& is_verbose() {
  static std::atomic<bool> verbose = false;
  return verbose;
}

void write_to_standard_error(LogLevel level, const std::string& message) {
  std::fputs(fmt::format("{}{}\n", level == LogLevel::warning ? "warning: " : "", message).c_str(), stderr);
}

}  // namespace

void set_quiet(bool quiet) { is_quiet() = quiet; }

void set_verbose(bool verbose) { is_verbose() = verbose; }

Log log_to(LogCallback callback) {
  if (!callback) callback = write_to_standard_error;
  return Log([sink = std::move(callback)](LogLevel level, const std::string& message) {
    if (level == LogLevel::warning || (!is_quiet() && (level == LogLevel::info || is_verbose()))) sink(level, message);
  });
}

}  // namespace vit
