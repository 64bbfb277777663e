#include "cli/shell.h"

#include <algorithm>

namespace vit::cli {

std::string shell_word(std::string_view word) {
  const auto safe = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-_./=:,@").contains(static_cast<char>(c));
  };
  if (!word.empty() && std::ranges::all_of(word, safe)) return std::string(word);
  std::string text = "'";
  for (const char c : word) text += c == '\'' ? "'\\''" : std::string(1, c);
  return text + "'";
}

}  // namespace vit::cli
