#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "config/fields.h"
#include "vit/options.h"

namespace vit {

/// Settings, and where each was given, so that an error can point at the line.
class Config {
 public:
  Settings settings;

  /// Applies a YAML file or a bundled recipe, after whatever it extends.
  void load(const std::string& file_or_recipe);

  /// Applies what to_json wrote.
  void load(const Json& sections, const std::string& origin);

  void set(const std::string& key, const Json& value, const std::string& origin);

  /// Applies `key=value`. The value is text, or YAML if it starts with a bracket or a brace.
  void assign(std::string_view assignment);

  bool given(const std::string& key) const { return origins_.contains(key); }

  /// Whether a bundled recipe was the last to give it.
  bool is_from_a_recipe(const std::string& key) const;

  /// Takes the model and preprocessing settings that `weights` gives, except those given here. Refuses to contradict
  /// the architecture.
  void adopt(const Config& weights, const std::string& name);

  /// Takes what a run settled when it started, and refuses any other change to its recipe.
  void continue_run(Settings started, const std::string& name);

  /// Refuses settings that cannot work together.
  void validate() const;

  /// Throws UsageError, with where the setting was given.
  [[noreturn]] void refuse(const std::string& key, const std::string& reason) const;

 private:
  void load(const std::string& file_or_recipe, int depth);

  std::map<std::string, std::string> origins_;
};

/// The options' file, or else `fallback` if that is not empty, with the overrides applied.
Config read_config(const ConfigOptions& options, const std::string& fallback = "");

std::string to_yaml(const Settings& settings);

/// The files of configs/ by name, compiled in so that they are wherever the program is.
const std::map<std::string, std::string_view>& bundled_recipes();

}  // namespace vit
