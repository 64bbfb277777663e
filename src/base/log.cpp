#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "base/text.h"

namespace vit::log {
namespace {

struct Log {
  Log() { logger.set_pattern("%v"); }
  spdlog::logger logger{"vit", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  std::function<void()> before_line;
};

Log& the_log() {
  static Log log;
  return log;
}

}  // namespace

void write(Level level, std::string_view message) {
  Log& log = the_log();
  const auto severity = level == Level::info ? spdlog::level::info : spdlog::level::warn;
  if (!log.logger.should_log(severity)) return;
  if (log.before_line) log.before_line();
  log.logger.log(severity, (level == Level::info ? "" : "warning: ") + printable(message));
}

void set_quiet(bool quiet) { the_log().logger.set_level(quiet ? spdlog::level::warn : spdlog::level::info); }

void silence() { the_log().logger.set_level(spdlog::level::off); }

void set_before_line(std::function<void()> hook) { the_log().before_line = std::move(hook); }

}  // namespace vit::log
