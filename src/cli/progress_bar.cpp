#include "cli/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <indicators/progress_bar.hpp>
#include <iostream>
#include <sstream>
#include <utility>

#include "base/log.h"
#include "base/stopwatch.h"
#include "base/text.h"

namespace vit::cli {
namespace {

constexpr double kSecondsBetweenFrames = 0.1;
constexpr size_t kBarWidth = 24;

struct Bar {
  std::string stage;
  int64_t first_done = 0;  // Above 0 in a resumed run.
  Stopwatch since_start;
  Stopwatch since_frame;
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
  return std::string(trim(out.str())).substr(0, terminal_width() - 1);  // A wrapped line could not be redrawn.
}

void show(const Progress& progress) {
  Bar& bar = the_bar();
  if (progress.stage != bar.stage || progress.done < bar.first_done)
    bar = {progress.stage, progress.done, {}, {}, bar.showing};
  if (progress.done >= progress.total) {
    clear_progress_bar();
    bar.stage.clear();
    return;
  }
  if (bar.since_frame.seconds() < kSecondsBetweenFrames || progress.done == bar.first_done) return;
  const double per_unit = bar.since_start.seconds() / static_cast<double>(progress.done - bar.first_done);
  std::cerr << "\r" + frame(progress, per_unit * static_cast<double>(progress.total - progress.done)) + "\x1b[K";
  bar.since_frame = {};
  bar.showing = true;
}

}  // namespace

ProgressCallback make_progress_bar() {
  if (isatty(STDERR_FILENO) == 0) return {};
  log::set_before_line(clear_progress_bar);
  return show;
}

void clear_progress_bar() {
  if (std::exchange(the_bar().showing, false)) std::cerr << "\r\x1b[K";
}

}  // namespace vit::cli
