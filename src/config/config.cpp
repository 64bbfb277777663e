#include "config/config.h"

#include <yaml-cpp/yaml.h>

#include <bit>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace vit {
namespace {

constexpr int kMaxExtends = 16;

/// Scalars stay text: each field knows its own type. No setting nests, which also bounds what aliases expand to.
Json json_of(const YAML::Node& node) {
  const auto scalar = [](const YAML::Node& item) {
    if (item.IsNull()) return Json();
    return item.IsScalar() ? Json(item.Scalar()) : Json::array();
  };
  if (!node.IsSequence() && !node.IsMap()) return scalar(node);
  Json items = node.IsMap() ? Json::object() : Json::array();
  for (const auto& item : node) {
    if (node.IsMap()) {
      items[item.first.Scalar()] = scalar(item.second);
    } else {
      items.push_back(scalar(item));
    }
  }
  return items;
}

YAML::Node parse_yaml(const std::string& text, const std::string& name) {
  try {
    return YAML::Load(text);
  } catch (const YAML::Exception& error) {
    const char* hint = text.contains("\n\t") ? "; indent with spaces, not tabs" : "";
    fail<UsageError>("{}:{}: not valid YAML: {}{}", name, error.mark.line + 1, error.msg, hint);
  }
}

std::optional<std::string> bundled_recipe(const std::string& name) {
  for (const auto& [file, text] : bundled_recipes()) {
    if (file == name || file == name + ".yaml") return std::string(text);
  }
  return std::nullopt;
}

/// A parent is looked for beside the file that extends it, then as --config would. `default.yaml` may extend the
/// bundled recipe of its own name.
std::string locate_parent(const std::string& parent, const std::string& child) {
  for (const fs::path& place : {fs::path(child).parent_path() / parent, fs::path(parent)}) {
    if (fs::is_regular_file(child) && fs::is_regular_file(place) && !fs::equivalent(place, child)) return place;
  }
  return bundled_recipe(parent) ? "recipe:" + parent : parent;
}

std::string config_text(const std::string& name) {
  if (name.starts_with("recipe:")) return bundled_recipe(name.substr(name.find(':') + 1)).value_or("");
  if (fs::exists(name) && !fs::is_directory(name)) return read_file(name);
  if (auto recipe = bundled_recipe(name)) return *recipe;
  fail<UsageError>("{}: no such config file, and no such bundled recipe ({})", name,
                   fmt::join(bundled_recipes() | std::views::keys, ", "));
}

/// Other readers of YAML would take `007` for a number and `no` for false.
void emit_text(YAML::Emitter& out, const std::string& text) {
  static const std::set<std::string> kTyped{"true", "false", "yes", "no", "on", "off", "y", "n", "null"};
  if (text.find_first_of("0123456789+-.~=<") == 0 || kTyped.contains(lowercase(text))) out << YAML::SingleQuoted;
  out << text;
}

void emit(YAML::Emitter& out, const Json& value) {
  if (value.is_structured()) {
    out << YAML::Flow << (value.is_object() ? YAML::BeginMap : YAML::BeginSeq);
    for (const auto& item : value.items()) {
      if (value.is_object()) emit_text(out, item.key());
      emit(out, item.value());
    }
    out << (value.is_object() ? YAML::EndMap : YAML::EndSeq);
  } else if (value.is_string()) {
    emit_text(out, value);
  } else {
    out << value.dump();
  }
}

bool describes_model(const std::string& key) {
  return (key.starts_with("model.") && key != "model.pretrained") || key.starts_with("preprocess.");
}

/// `mlp_dim` has two spellings; compare them as one.
Settings with_mlp_dim(Settings settings) {
  settings.model.mlp_dim = settings.model.hidden_dim();
  return settings;
}

std::optional<std::string> fault_of(Size size, int64_t patch_size) {
  const int64_t side = size.height % patch_size != 0 ? size.height : size.width;
  if (side % patch_size == 0) return std::nullopt;
  const int64_t below = std::max<int64_t>(1, side / patch_size) * patch_size;
  return fmt::format("{} {}, which the patch size {} does not divide; try {} or {}",
                     size.is_square() ? "is" : "has a side of", side, patch_size, below, below + patch_size);
}

}  // namespace

void Config::load(const std::string& file_or_recipe) { load(expand_home(file_or_recipe), 0); }

void Config::load(const std::string& file_or_recipe, int depth) {
  const std::string& name = file_or_recipe;
  if (depth > kMaxExtends) fail<UsageError>("{}: `extends` goes round in a circle", name);
  const YAML::Node root = parse_yaml(config_text(name), name);
  if (!root.IsMap()) fail<UsageError>("{}: expected sections such as `data:` and `train:`", name);
  if (root["extends"]) load(locate_parent(expand_home(root["extends"].Scalar()), name), depth + 1);

  std::set<std::string> seen;
  const auto apply = [&](const std::string& key, const YAML::Node& where, const YAML::Node& value) {
    const std::string origin = fmt::format("{}:{}", name, where.Mark().line + 1);
    if (!seen.insert(key).second) fail<UsageError>("{}: {} is given twice", origin, key);
    set(key, json_of(value), origin);
  };
  const Json known = to_json(settings);
  for (const auto& section : root) {
    const std::string& title = section.first.Scalar();
    if (title == "extends" || (section.second.IsNull() && known.contains(title))) continue;
    if (!section.second.IsMap() || title.contains('.')) {
      apply(title, section.first, section.second);
      continue;
    }
    for (const auto& entry : section.second)
      apply(fmt::format("{}.{}", title, entry.first.Scalar()), entry.first, entry.second);
  }
}

void Config::load(const Json& sections, const std::string& origin) {
  for (const auto& section : sections.items()) {
    for (const auto& entry : section.value().items()) set(section.key() + "." + entry.key(), entry.value(), origin);
  }
}

void Config::set(const std::string& key, const Json& value, const std::string& origin) {
  std::vector<std::string> keys{"extends"};
  for (const Field& field : fields_of(settings)) {
    if (field.key == key) {
      with_error_prefix(fmt::format("{}: {}", origin, key), [&] { field.set(value); });
      origins_[key] = origin;
      return;
    }
    keys.push_back(field.key);
  }
  // The right name in the wrong section is the likeliest slip.
  const std::string name = "." + key.substr(key.rfind('.') + 1);
  const auto moved = std::ranges::find_if(keys, [&](const std::string& known) { return known.ends_with(name); });
  fail<UsageError>("{}: unknown key `{}`; the nearest is `{}`", origin, key,
                   moved != keys.end() ? *moved : nearest(key, keys));
}

void Config::assign(std::string_view assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) fail<UsageError>("--set {}: expected KEY=VALUE", assignment);
  const std::string value(assignment.substr(equals + 1));
  const std::string key(trim(assignment.substr(0, equals)));
  const bool is_yaml = (value.starts_with('[') || value.starts_with('{')) && !key.ends_with("path") &&
                       key != "data.root" && key != "data.group";
  set(key, is_yaml ? json_of(parse_yaml(value, key)) : Json(value), "command line");
}

void Config::adopt(const Config& weights, const std::string& name) {
  if (given("model.mlp_ratio") && !given("model.mlp_dim") && weights.given("model.embed_dim")) {
    ModelSettings asked = settings.model;
    asked.embed_dim = weights.settings.model.embed_dim;
    if (asked.hidden_dim() != weights.settings.model.hidden_dim()) {
      refuse("model.mlp_ratio",
             fmt::format("contradicts {}, whose MLP is {} wide; pretrained weights bring their own architecture", name,
                         weights.settings.model.hidden_dim()));
    }
  }
  Settings theirs = with_mlp_dim(weights.settings);
  const auto own = fields_of(settings);
  const auto other = fields_of(theirs);
  for (size_t i = 0; i < own.size(); ++i) {
    const std::string& key = own[i].key;
    if (!describes_model(key) || !weights.given(key)) continue;
    const bool drops_blocks = key == "model.depth" && settings.adapt.enabled && own[i].get() < other[i].get();
    if (!given(key) || (own[i].role == Role::architecture && own[i].get() == "auto")) {
      own[i].set(other[i].get());
    } else if (own[i].role == Role::architecture && own[i].get() != other[i].get() && !drops_blocks) {
      refuse(key, fmt::format("is {}, but {} has {}. Pretrained weights bring their own architecture, so use a config "
                              "that gives none, such as default.yaml",
                              own[i].get().dump(), name, other[i].get().dump()));
    }
  }
}

void Config::continue_run(Settings started, const std::string& name) {
  const auto own = fields_of(settings);
  const auto before = fields_of(started);
  std::vector<std::string> changes;
  for (size_t i = 0; i < own.size(); ++i) {
    if (own[i].role == Role::housekeeping || own[i].get() == before[i].get()) continue;
    const bool from_weights = !settings.model.pretrained.empty() && describes_model(own[i].key) && !given(own[i].key);
    if (from_weights || own[i].get() == "auto") {
      set(own[i].key, before[i].get(), name);
    } else {
      changes.push_back(fmt::format("{} was {}, is now {}", own[i].key, before[i].get().dump(), own[i].get().dump()));
    }
  }
  if (!changes.empty()) fail<UsageError>("cannot resume {} with another recipe: {}", name, fmt::join(changes, "; "));
}

bool Config::is_from_a_recipe(const std::string& key) const {
  if (!given(key)) return false;
  const std::string file = origins_.at(key).substr(0, origins_.at(key).rfind(':'));
  return file.starts_with("recipe:") || (!fs::is_regular_file(file) && bundled_recipe(file));
}

void Config::refuse(const std::string& key, const std::string& reason) const {
  fail<UsageError>("{}{} {}", given(key) ? origins_.at(key) + ": " : "", key, reason);
}

void Config::validate() const {
  const ModelSettings& model = settings.model;
  for (const auto& [key, size] :
       {std::pair("model.image_size", model.image_size), std::pair("adapt.survey_size", settings.adapt.survey_size)}) {
    if (const auto fault = fault_of(size.value_or(0), model.patch_size)) refuse(key, *fault);
  }
  if (model.embed_dim % model.num_heads != 0) {
    refuse("model.num_heads",
           fmt::format("is {}, which does not divide the width {}", model.num_heads, model.embed_dim));
  }
  if (model.hidden_dim() < 1) refuse("model.mlp_ratio", "leaves the MLP with no units");
  if (model.in_channels == 2) refuse("model.in_channels", "must be 1 or 3");
  if (!model.class_token && model.pool != Pool::mean && model.pool != Pool::attention)
    refuse("model.class_token", "is off, so model.pool must be mean or attention");
  if (model.pool == Pool::distilled && !model.distillation_token) refuse("model.pool", "needs a distillation token");
  if (model.norm_after_pool && model.pool != Pool::class_token && model.pool != Pool::mean) {
    refuse("model.pool", "must be class or mean when the norm follows the pooling");
  }
  if (model.stem == Stem::conv &&
      (model.patch_size < 2 || !std::has_single_bit(static_cast<uint64_t>(model.patch_size)))) {
    refuse("model.patch_size", "must be a power of two for the convolutional stem");
  }
  if (model.in_channels == 1 && settings.preprocess.mean.size() + settings.preprocess.stddev.size() > 2) {
    refuse("model.in_channels", "is 1, so preprocess.mean and preprocess.std take one value each");
  }
  if (settings.train.freeze_blocks > model.depth) {
    refuse("train.freeze_blocks", fmt::format("is more than the model's {} blocks", model.depth));
  }
  if (settings.adapt.blocks.value_or(0) > model.depth) {
    refuse("adapt.blocks", fmt::format("is more than the model's {} blocks", model.depth));
  }
  if (settings.adapt.enabled && model.pretrained.empty()) refuse("adapt.enabled", "needs model.pretrained");
  if (settings.adapt.max_latency.value > 0 && !settings.adapt.enabled)
    refuse("adapt.max_latency", "needs a recipe that adapts a pretrained model, as default.yaml does");
  if (settings.train.epochs == kAuto && !settings.adapt.enabled && settings.train.time_limit.value == 0) {
    refuse("train.epochs", "is auto, which needs a time limit");
  }
}

Config read_config(const ConfigOptions& options, const std::string& fallback) {
  Config config;
  if (const std::string& file = options.file.empty() ? fallback : options.file; !file.empty()) config.load(file);
  for (const std::string& assignment : options.overrides) config.assign(assignment);
  return config;
}

std::string to_yaml(const Settings& settings) {
  YAML::Emitter out;
  out << YAML::BeginMap;
  const Json sections = to_json(settings);
  for (const auto& section : sections.items()) {
    out << section.key() << YAML::BeginMap;
    for (const auto& entry : section.value().items()) emit(out << entry.key(), entry.value());
    out << YAML::EndMap;
  }
  out << YAML::EndMap;
  return std::string(out.c_str()) + "\n";
}

}  // namespace vit
