#pragma once

#include <CLI/CLI.hpp>

// What is made from the parser's own knowledge of the commands.

namespace vit::cli {

/// Shows a flag's value by its name alone, without the parser's types and ranges.
std::shared_ptr<CLI::Formatter> make_help_formatter();

/// For a word that `command` does not know: where it belongs, or what may have been meant.
std::string explain_unexpected(const CLI::App& program, const CLI::App& command, const std::string& word);

/// `shell` is bash or zsh.
std::string completion_script(const CLI::App& program, const std::string& shell);

}  // namespace vit::cli
