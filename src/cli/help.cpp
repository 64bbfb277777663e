#include "cli/help.h"

#include <fmt/ranges.h>

#include <ranges>

#include "vit/text.h"

namespace vit::cli {
namespace {

/// The parser puts its checks after a colon.
std::string value_name(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  return option.get_items_expected_max() == 0 ? "" : type.substr(0, type.find(':'));
}

class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_positional() || value_name(*option).empty() ? "" : " " + value_name(*option);
  }
};

std::vector<std::string> flags_of(const CLI::Option& option) {
  return {std::from_range,
          option.get_lnames() | std::views::transform([](const std::string& name) { return "--" + name; })};
}

std::vector<std::string> flags_of(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) flags.append_range(flags_of(*option));
  return flags;
}

/// Of a value that is named as `a|b|c`, with spaces between them; otherwise empty.
std::string choices_of(const CLI::Option& option) {
  std::string name = value_name(option);
  if (!name.contains('|')) return "";
  std::ranges::replace(name, '|', ' ');
  return name;
}

/// Where it offers nothing, bash goes on to the names of files.
std::string bash_script(const CLI::App& program) {
  std::string cases;
  std::vector<std::string> names;
  for (const CLI::App* command : program.get_subcommands({})) {
    const std::string& name = names.emplace_back(command->get_name());
    cases += fmt::format("    {}:*:-*) words='{}' ;;\n", name, fmt::join(flags_of(*command), " "));
    for (const CLI::Option* option : command->get_options()) {
      if (choices_of(*option).empty()) continue;
      cases += fmt::format("    {}:{}:*) words='{}' ;;\n", name, option->get_positional() ? name : flags_of(*option)[0],
                           choices_of(*option));
    }
  }
  return fmt::format(R"(_{0}() {{
  local words=
  case ${{COMP_WORDS[1]}}:$3:$2 in
{1}  esac
  ((COMP_CWORD > 1)) || words='{2} --help --version'
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}}
complete -o default -F _{0} {0}
)",
                     program.get_name(), cases, fmt::join(names, " "));
}

std::string zsh_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped += std::string_view("[]:\\").contains(c) ? std::string{'\\', c} : std::string{c};
  return escaped;
}

/// As _arguments takes them.
std::vector<std::string> zsh_specs(const CLI::App& command) {
  std::vector<std::string> specs;
  for (const CLI::Option* option : command.get_options()) {
    const std::string action = choices_of(*option).empty() ? "_files" : "(" + choices_of(*option) + ")";
    if (option->get_positional()) specs.push_back(shell_word(fmt::format("*:{}:{}", option->get_name(true), action)));
    const std::string value =
        value_name(*option).empty() ? "" : fmt::format(":{}:{}", zsh_text(value_name(*option)), action);
    for (const std::string& flag : flags_of(*option))
      specs.push_back(shell_word(fmt::format("*{}[{}]{}", flag, zsh_text(option->get_description()), value)));
  }
  return specs;
}

/// It works both as a file in $fpath and when sourced.
std::string zsh_script(const CLI::App& program) {
  std::string cases;
  std::vector<std::string> names;
  for (const CLI::App* command : program.get_subcommands({})) {
    names.push_back(shell_word(command->get_name() + ":" + zsh_text(command->get_description())));
    cases += fmt::format("    {}) _arguments {} ;;\n", command->get_name(), fmt::join(zsh_specs(*command), " "));
  }
  return fmt::format(R"(#compdef {0}
_{0}() {{
  local -a names=({2})
  ((CURRENT > 2)) || {{ _describe command names; return; }}
  shift words
  ((CURRENT--))
  case $words[1] in
{1}  esac
}}
if [[ $funcstack[1] == _{0} ]]; then _{0}; else compdef _{0} {0}; fi
)",
                     program.get_name(), cases, fmt::join(names, " "));
}

}  // namespace

std::shared_ptr<CLI::Formatter> make_help_formatter() {
  auto formatter = std::make_shared<HelpFormatter>();
  formatter->column_width(34);
  formatter->right_column_width(66);
  formatter->enable_description_formatting(false);
  formatter->enable_footer_formatting(false);
  formatter->label("SUBCOMMAND", "COMMAND");
  return formatter;
}

std::string explain_unexpected(const CLI::App& program, const CLI::App& command, const std::string& word) {
  const std::string name = program.get_name() + " " + command.get_name();
  if (!word.starts_with('-')) return fmt::format("`{}` has no place for `{}` (see --help)", name, word);
  const std::string flag = word.substr(0, word.find('='));
  std::vector<std::string> owners;
  for (const CLI::App* other : program.get_subcommands({})) {
    if (std::ranges::contains(flags_of(*other), flag)) owners.push_back(other->get_name());
  }
  if (!owners.empty())
    return fmt::format("`{}` has no use for {}, which is for {}", name, flag, fmt::join(owners, ", "));
  return fmt::format("`{}` has no flag {}; the nearest is {}", name, flag, nearest(flag, flags_of(command)));
}

std::string completion_script(const CLI::App& program, const std::string& shell) {
  return shell == "bash" ? bash_script(program) : zsh_script(program);
}

}  // namespace vit::cli
