#include "cli/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <sstream>
#include <utility>

#include "vit/error.h"
#include "vit/text.h"

namespace vit::cli {
namespace {

constexpr double kSecondsBetweenFrames = 0.1;
constexpr size_t kBarWidth = 24;

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point then) { return std::chrono::duration<double>(Clock::now() - then).count(); }

struct Bar {
  std::string stage;
  int64_t first_done = 0;  // Above 0 in a resumed run.
  Clock::time_point started;
  Clock::time_point drawn;
  bool showing = false;
};

Bar& the_bar() {
  static Bar bar;
  return bar;
}

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string frame(const Progress& progress, double seconds_left) {
  namespace option = indicators::option;
  std::ostringstream out;
  const std::string figures =
      fmt::format("{}/{}, {} left  {}", progress.done, progress.total, format_duration(seconds_left), progress.detail);
  indicators::ProgressBar bar{option::BarWidth{std::min(kBarWidth, terminal_width() / 5)},
                              option::PrefixText{progress.stage + " "}, option::PostfixText{figures},
                              option::MaxProgress{progress.total}, option::Stream{out}};
  bar.set_progress(progress.done);
  std::string text = out.str();
  text.erase(text.find_last_not_of(" \r\n") + 1);
  return text.substr(0, terminal_width() - 1);  // A wrapped line could not be redrawn.
}

void show(const Progress& progress) {
  Bar& bar = the_bar();
  if (progress.stage != bar.stage || progress.done < bar.first_done)
    bar = {progress.stage, progress.done, Clock::now(), Clock::now(), bar.showing};
  if (progress.done >= progress.total) {
    clear_progress_bar();
    bar.stage.clear();
    return;
  }
  if (seconds_since(bar.drawn) < kSecondsBetweenFrames || progress.done == bar.first_done) return;
  const double per_unit = seconds_since(bar.started) / static_cast<double>(progress.done - bar.first_done);
  std::cerr << "\r" + frame(progress, per_unit * static_cast<double>(progress.total - progress.done)) + "\x1b[K";
  bar.drawn = Clock::now();
  bar.showing = true;
}

}  // namespace

void print(const std::string& text) { std::cout << text; }

void flush_output() {
  if (!std::cout.flush()) throw Error("cannot write to standard output");
}

void log_line(LogLevel level, const std::string& message) {
  clear_progress_bar();
  std::cerr << fmt::format("{}{}\n", level == LogLevel::warning ? "warning: " : "", message);
}

ProgressCallback make_progress_bar() {
  if (isatty(STDERR_FILENO) == 0) return {};
  return show;
}

void clear_progress_bar() {
  if (std::exchange(the_bar().showing, false)) std::cerr << "\r\x1b[K";
}

}  // namespace vit::cli
