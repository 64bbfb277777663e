#pragma once

#include "vit/options.h"

namespace vit::cli {

/// A bar with the time left, on standard error. Empty if that is no terminal.
ProgressCallback make_progress_bar();

/// Takes the bar, if one is showing, off the screen.
void clear_progress_bar();

}  // namespace vit::cli
