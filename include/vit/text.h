#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "vit/api.h"

// For programs that talk to people.

namespace vit {

/// Control characters and bytes that are not UTF-8 become `\xNN`, so that a name cannot drive the terminal.
VIT_API std::string printable(std::string_view text);

/// Quoted where a shell would otherwise take it for anything but one word.
VIT_API std::string shell_word(std::string_view word);

/// The candidate that is the fewest edits away from `word`.
VIT_API std::string nearest(std::string_view word, const std::vector<std::string>& candidates);

/// "42 s", "3 min 5 s", "2 h 10 min".
VIT_API std::string format_duration(double seconds);

}  // namespace vit
