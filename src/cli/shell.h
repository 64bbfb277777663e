#pragma once

#include <string>
#include <string_view>

namespace vit::cli {

/// As a shell would need it typed.
std::string shell_word(std::string_view word);

}  // namespace vit::cli
