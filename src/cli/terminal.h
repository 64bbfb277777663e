#pragma once

#include "vit/options.h"

// Standard output, and the log and the progress bar that share standard error.

namespace vit::cli {

void print(const std::string& text);

/// Throws if anything printed so far could not be written.
void flush_output();

/// A LogCallback.
void log_line(LogLevel level, const std::string& message);

/// A bar with the time left. Empty if standard error is no terminal.
ProgressCallback make_progress_bar();

/// Takes the bar, if one is showing, off the screen.
void clear_progress_bar();

}  // namespace vit::cli
