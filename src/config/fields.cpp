#include "config/fields.h"

#include <limits>
#include <nlohmann/json.hpp>
#include <regex>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace vit {
namespace {

struct Binding {
  std::function<Json()> get;
  std::function<void(const Json&)> set;
};

[[noreturn]] void expected(std::string_view what, const Json& value) {
  fail<UsageError>("expected {}, but got {}", what, value.dump(-1, ' ', false, Json::error_handler_t::replace));
}

std::string text_of(const Json& value, std::string_view what) {
  if (value.is_structured()) expected(what, value);
  if (value.is_null()) return "";
  return value.is_string() ? value.get<std::string>() : value.dump();
}

struct Bounds {
  double low;
  double high;
  const char* words;
};
constexpr double kHuge = std::numeric_limits<double>::max();
constexpr double kTiny = std::numeric_limits<double>::min();
constexpr Bounds kAny{-kHuge, kHuge, "a number"};
constexpr Bounds kPositive{kTiny, kHuge, "a number above 0"};
constexpr Bounds kNotNegative{0, kHuge, "a number of at least 0"};
constexpr Bounds kZeroToOne{0, 1, "a number from 0 to 1"};
constexpr Bounds kBelowOne{0, 1 - 1e-9, "a number from 0 to below 1"};
constexpr Bounds kUpToOne{0.01, 1, "a number from 0.01 to 1"};

double number_of(const Json& value, Bounds bounds) {
  const auto number = parse_number(text_of(value, bounds.words));
  if (!number || *number < bounds.low || *number > bounds.high) expected(bounds.words, value);
  return *number;
}

Binding number(double& place, Bounds bounds) {
  return {[&] { return place; }, [&, bounds](const Json& value) { place = number_of(value, bounds); }};
}

Binding per_channel(std::vector<double>& place, Bounds bounds) {
  return {[&] { return place; },
          [&, bounds](const Json& value) {
            place.clear();
            for (const Json& item : value) place.push_back(number_of(item, bounds));
            if (place.size() != 1 && place.size() != 3) expected("one number or three", value);
          }};
}

int64_t whole_of(const Json& value, int64_t low, int64_t high, std::string_view otherwise = "") {
  const std::string what = fmt::format("a whole number from {} to {}{}", low, high, otherwise);
  const auto number = parse_integer(text_of(value, what));
  if (!number || *number < low || *number > high) expected(what, value);
  return *number;
}

Binding whole(int64_t& place, int64_t low, int64_t high = 1'000'000'000) {
  return {[&] { return place; }, [&, low, high](const Json& value) { place = whole_of(value, low, high); }};
}

bool is_word(const Json& value, std::string_view word) {
  return value.is_string() && lowercase(value.get<std::string>()) == word;
}

Binding whole_or_auto(AutoOr& place, int64_t low, int64_t high = 1'000'000'000) {
  return {[&] { return place == kAuto ? Json("auto") : Json(*place); },
          [&, low, high](const Json& value) {
            place = is_word(value, "auto") ? kAuto : AutoOr(whole_of(value, low, high, ", or auto"));
          }};
}

Binding size_or_auto(SizeOrAuto& place) {
  return {[&] { return place == kAuto ? Json("auto") : to_json(*place); },
          [&](const Json& value) {
            constexpr int64_t kLongestSide = 8192;
            const auto side = [](const Json& item) {
              return whole_of(item, 1, kLongestSide, ", [height, width], or auto");
            };
            if (is_word(value, "auto")) {
              place = kAuto;
            } else {
              place = value.is_array() && value.size() == 2 ? Size(side(value[0]), side(value[1])) : side(value);
            }
          }};
}

Binding flag(bool& place) {
  return {[&] { return place; },
          [&](const Json& value) {
            const std::string word = lowercase(text_of(value, "true or false"));
            place = word == "true" || word == "yes" || word == "on";
            if (!place && word != "false" && word != "no" && word != "off") expected("true or false", value);
          }};
}

/// `names` follow the order of the enumerators.
template <class Enum>
Binding choice(Enum& place, const std::vector<std::string>& names) {
  return {[&, names] { return names[static_cast<size_t>(place)]; },
          [&, names](const Json& value) {
            const std::string what = fmt::format("one of {}", fmt::join(names, ", "));
            const auto found = std::ranges::find(names, lowercase(text_of(value, what)));
            if (found == names.end()) expected(what, value);
            place = static_cast<Enum>(found - names.begin());
          }};
}

Binding text(std::string& place) {
  return {[&] { return place; }, [&](const Json& value) { place = text_of(value, "text"); }};
}

Binding path(std::string& place) {
  return {[&] { return place; }, [&](const Json& value) { place = expand_home(text_of(value, "a path")); }};
}

Binding patterns(std::vector<std::string>& place) {
  return {[&] { return place; },
          [&](const Json& value) {
            place.clear();
            for (const Json& item : value) place.push_back(text_of(item, "text, or a list of texts"));
            std::erase(place, "");
          }};
}

/// As patterns, but one alone is plain text.
Binding columns(std::vector<std::string>& place) {
  return {[&] { return place.size() > 1 ? Json(place) : Json(place.empty() ? "" : place[0]); }, patterns(place).set};
}

Binding task_or_auto(std::optional<TaskKind>& place) {
  return {[&] { return place ? name_of(*place) : "auto"; },
          [&](const Json& value) {
            place.reset();
            if (!is_word(value, "auto")) choice(place.emplace(), {kTaskNames.begin(), kTaskNames.end()}).set(value);
          }};
}

Binding recalls(std::map<std::string, double>& place) {
  return {[&] { return Json(place); },
          [&](const Json& value) {
            if (!value.is_object() && !value.is_null()) expected("a map such as {defect: 0.9}", value);
            place.clear();
            for (const auto& item : value.items())
              place[canonical_name(item.key())] = number_of(item.value(), kUpToOne);
          }};
}

/// 0 stands for `auto`.
Binding number_or_auto(double& place, Bounds bounds) {
  return {[&] { return place == 0 ? Json("auto") : Json(place); },
          [&, bounds](const Json& value) { place = is_word(value, "auto") ? 0 : number_of(value, bounds); }};
}

Binding flip_chance(AugmentSettings& place) {
  return {[&] { return place.flip_is_auto ? Json("auto") : Json(place.flip); },
          [&](const Json& value) {
            place.flip_is_auto = is_word(value, "auto");
            place.flip = place.flip_is_auto ? 0 : number_of(value, {0, 1, "a number from 0 to 1, or auto"});
          }};
}

Binding value_range(std::optional<ValueRange>& place) {
  return {[&] { return place ? Json{place->low, place->high} : Json("auto"); },
          [&](const Json& value) {
            constexpr auto kWhat = "[low, high], or auto";
            place.reset();
            if (is_word(value, "auto")) return;
            if (!value.is_array() || value.size() != 2) expected(kWhat, value);
            const ValueRange range{number_of(value[0], kAny), number_of(value[1], kAny)};
            if (range.low >= range.high) expected(kWhat, value);
            place = range;
          }};
}

Binding bands(PixelReading& place) {
  return {[&] { return place.bands.empty() ? Json(place.tiff_as_rendered ? "rendered" : "auto") : Json(place.bands); },
          [&](const Json& value) {
            place.bands.clear();
            place.tiff_as_rendered = is_word(value, "rendered");
            if (place.tiff_as_rendered || is_word(value, "auto")) return;
            for (const Json& item : value) place.bands.push_back(whole_of(item, 1, 65535));
            if (place.bands.size() != 1 && place.bands.size() != 3)
              expected("one band or three, auto or rendered", value);
          }};
}

Binding duration(Seconds& place) {
  return {[&] { return place.value; },
          [&](const Json& value) {
            constexpr auto kWhat = "a time such as 4ms, 90s, 10m or 1h30m";
            const std::regex form(R"((?:([\d.]+) ?h)? ?(?:([\d.]+) ?m(?:in)?)? ?(?:([\d.]+(?:e-\d+)?) ?(?:s|(ms))?)?)");
            const std::string written = lowercase(text_of(value, kWhat));
            std::smatch parts;
            const bool parsed = !written.empty() && std::regex_match(written, parts, form);
            const bool in_milliseconds = parsed && parts[4].matched;
            if (!parsed || (in_milliseconds && (parts[1].matched || parts[2].matched))) expected(kWhat, value);
            place.value = 0;
            for (size_t unit = 1; unit <= 3; ++unit) {
              place.value = place.value * 60 + (parts[unit].matched ? number_of(parts.str(unit), kNotNegative) : 0);
            }
            if (in_milliseconds) place.value /= 1000;
          }};
}

Binding class_names(std::vector<ClassName>& place) {
  return {[&] {
            Json names = Json::array();
            if (!place.empty() && !place[0].label.empty()) names = Json::object();
            for (const auto& [label, name] : place) (names.is_object() ? names[label] : names.emplace_back()) = name;
            return names;
          },
          [&](const Json& value) {
            constexpr auto kWhat = "a list of distinct names, or a map from labels to distinct names";
            if (!value.is_structured() && !value.is_null()) expected(kWhat, value);
            place.clear();
            std::set<std::string> seen;
            for (const auto& item : value.items()) {
              const std::string name = canonical_name(text_of(item.value(), kWhat));
              if (name.empty() || !seen.insert(name).second) expected(kWhat, value);
              place.push_back({value.is_object() ? canonical_name(item.key()) : "", name});
            }
          }};
}

class Table {
 public:
  void section(std::string name, Role role) {
    section_ = std::move(name);
    role_ = role;
  }
  void add(const char* name, Binding binding, std::string help) {
    fields_.push_back({section_ + "." + name, std::move(help), role_, std::move(binding.get), std::move(binding.set)});
  }
  std::vector<Field> take() { return std::move(fields_); }

 private:
  std::vector<Field> fields_;
  std::string section_;
  Role role_ = Role::recipe;
};

constexpr int64_t kAnySeed = std::numeric_limits<int64_t>::max();

void declare(Table& t, DataSettings& s) {
  // A resumed run checks the images themselves and keeps its split, so they may move.
  t.section("data", Role::housekeeping);
  t.add("path", path(s.path), "The training data: a folder, a list file or an archive");
  t.add("eval_path", path(s.eval_path), "Data to report on, instead of a split of the training data");
  t.add("root", path(s.root), "The folder that a list's paths start from; by default it is found");
  t.add("exclude", patterns(s.exclude), "Patterns of files and folders to leave out, such as `*_mask.png`");
  t.add("encoding", text(s.encoding), "Of lists and of names in archives, such as `gbk`; by default UTF-8");
  t.add("keep_together", choice(s.keep_together, {"bursts", "copies"}),
        "What the automatic split keeps on one side: `bursts` of related photos, or only `copies` of one");
  t.add("cache_mb", whole(s.cache_mb, 0), "Memory for decoded images, and as much again for reused activations");
  t.add("max_unreadable", number(s.max_unreadable, kZeroToOne),
        "Training stops if more than this share of the images, and more than three, cannot be read");
  t.section("data", Role::recipe);
  t.add("task", task_or_auto(s.task),
        "`multiclass`, `multilabel` or `regression`; `auto` is one of the first two, by the labels");
  t.add("eval_fraction", number(s.eval_fraction, kBelowOne), "Share of each class that the automatic split sets aside");
  t.add("split_seed", whole(s.split_seed, 0, kAnySeed), "Seed of the automatic split");
  t.add("class_names", class_names(s.class_names), "Names in order, or a map from the data's labels to names");
  t.add("label_level", choice(s.label_level, {"auto", "top", "leaf", "name"}),
        "Takes the class from the `top` or the `leaf` folder, or the file's `name`, and not from a list");
  t.add("label_column", columns(s.label_column),
        "A list's label column: its header, or its number from 1. Or a list of columns of 0 and 1");
  t.add("list_numbers", choice(s.list_numbers, {"auto", "labels", "positions"}),
        "Whether a list's numbers are `labels`, or `positions` in the class order counted from 0");
  t.add("group", text(s.group), "Images that stay on one side of a split: a list column, or a pattern over the path");
  t.add("guess", patterns(s.guess), "For images with no labels: the names of the classes, to guess labels from");
  t.add("guesser", path(s.guesser), "The image-text model that guesses");
}

void declare(Table& t, ModelSettings& s) {
  t.section("model", Role::recipe);
  t.add("pretrained", path(s.pretrained), "Weights to start from: a hub name, a folder or a file");
  t.add("image_size", size_or_auto(s.image_size),
        "Side of the input in pixels, or `[height, width]`; `auto` follows the data");
  t.add(
      "pool", choice(s.pool, {"class", "mean", "class_mean", "distilled", "attention"}),
      "What the head reads: `class`, `mean` of the patches, both (`class_mean`), `distilled`, or SigLIP's `attention`");
  t.add("unit_features", flag(s.unit_features), "Scale those features to length 1");
  t.add("dropout", number(s.dropout, kBelowOne), "After the embedding, the projection and both MLP layers");
  t.add("attention_dropout", number(s.attention_dropout, kBelowOne), "On the attention weights");
  t.add("drop_path", number(s.drop_path, kBelowOne), "Stochastic depth, rising from 0 to this at the last block");
  t.add("init", choice(s.init, {"timm", "paddle", "pytorch"}), "Initial weights: `timm`, `paddle` or `pytorch`");
  t.add(
      "position_resize", choice(s.position_resize, {"antialiased", "plain", "corners"}),
      "How pretrained positions follow another image size: bicubic, `antialiased`, `plain` or with aligned `corners`");
  t.add("mlp_ratio", number(s.mlp_ratio, {0.01, 64, "a number from 0.01 to 64"}), "Sets `mlp_dim` when that is `auto`");
  t.section("model", Role::architecture);
  t.add("patch_size", whole(s.patch_size, 1, 1024), "Side of a patch in pixels");
  t.add("in_channels", whole(s.in_channels, 1, 3), "3 for colour, 1 for grey");
  t.add("embed_dim", whole(s.embed_dim, 1, 16384), "Width of a token");
  t.add("depth", whole(s.depth, 1, 1024),
        "Number of blocks; an adaptation may keep fewer than its pretrained model has");
  t.add("num_heads", whole(s.num_heads, 1, 1024), "Attention heads");
  t.add("mlp_dim", whole_or_auto(s.mlp_dim, 1, 131072), "Hidden width of the MLP");
  t.add("qkv_bias", flag(s.qkv_bias), "Bias on queries, keys and values");
  t.add("qk_scale", number(s.qk_scale, kNotNegative), "Scale of the attention scores; 0 means 1/sqrt(head size)");
  t.add("activation", choice(s.activation, {kActivationNames.begin(), kActivationNames.end()}),
        fmt::format("One of `{}`", fmt::join(kActivationNames, "`, `")));
  t.add("layer_norm_eps", number(s.layer_norm_eps, kPositive), "Epsilon of every LayerNorm");
  t.add("layer_scale", number(s.layer_scale, kNotNegative),
        "First value of a learned scale on each branch; 0 for none");
  t.add("class_token", flag(s.class_token), "Whether there is a class token");
  t.add("distillation_token", flag(s.distillation_token), "DeiT's second token");
  t.add("registers", whole(s.registers, 0, 256), "Register tokens");
  t.add("norm_after_pool", flag(s.norm_after_pool), "Apply the final norm to the pooled features, not to the tokens");
  t.add("stem", choice(s.stem, {"patch", "conv"}), "`patch`, or `conv` for a 3x3 convolution per halving of the side");
}

void declare(Table& t, PreprocessSettings& s) {
  t.section("preprocess", Role::recipe);
  t.add("resize", choice(s.resize, {"squash", "crop", "pad", "auto"}),
        "How a picture gets the input's shape: `squash`, `crop`, `pad`, or `auto` to follow the data");
  t.add("crop_fraction", number(s.crop_fraction, {0.25, 1, "a number from 0.25 to 1"}),
        "Share of the resized side that the centre crop keeps");
  t.add("crop_rounding", choice(s.crop_rounding, {"down", "even"}),
        "Where an odd margin puts the crop: `down` as in transformers, `even` as in timm");
  t.add("interpolation", choice(s.interpolation, {"bilinear", "bicubic"}), "`bilinear` or `bicubic`, antialiased");
  t.add("mean", per_channel(s.mean, kAny), "Subtracted from pixels/255; one value, or one per channel");
  t.add("std", per_channel(s.stddev, kPositive), "Divides the result");
  t.add("range", value_range(s.reading.range),
        "`[black, white]` in images of more than 8 bits; `auto` follows the training images");
  t.add("background", whole_or_auto(s.reading.background, 0, 255),
        "The grey level under transparent pixels; `auto` is white, unless that would hide the training images");
  t.add("bands", bands(s.reading), "One band of a TIFF or three, from 1; `auto`; or `rendered`, as libtiff shows it");
}

void declare(Table& t, AugmentSettings& s) {
  t.section("augment", Role::recipe);
  t.add("crop_scale", number(s.crop_scale, kUpToOne),
        "Smallest share of the area in a random resized crop; 1 for none");
  t.add("crop_padding", whole(s.crop_padding, 0, 1024), "Padded crop: the largest shift in pixels");
  t.add("flip", flip_chance(s), "Chance of a horizontal flip; `auto` is 0.5, or 0 if a mirror changes the class");
  t.add("color_jitter", number(s.color_jitter, kZeroToOne), "Largest change of brightness, contrast and saturation");
  t.add("trivial", flag(s.trivial), "TrivialAugment: one of 14 operations at a random strength");
  t.add("erase", number(s.erase, kZeroToOne), "Chance of filling a random box with noise");
  t.add("mixup", number(s.mixup, kNotNegative), "Mixup's alpha; 0 for none");
  t.add("cutmix", number(s.cutmix, kNotNegative), "CutMix's alpha; with both, each batch takes one");
  t.add("fade_epochs", whole_or_auto(s.fade_epochs, 0),
        "Augmentation but for flips weakens from this many epochs before the end; `auto` follows the set's size");
}

void declare(Table& t, TrainSettings& s) {
  t.section("train", Role::recipe);
  t.add("epochs", whole_or_auto(s.epochs, 0), "Passes over the training images; `auto` fits the time available");
  t.add("batch_size", whole_or_auto(s.batch_size, 1), "Images per step; `auto` is 32 to 256, by the size of the set");
  t.add("optimizer", choice(s.optimizer, {"adam", "adamw", "sgd", "muon"}),
        "`adam`, `adamw`, `sgd`, or `muon` on the inner matrices with AdamW on the rest");
  t.add("lr", number(s.lr, kNotNegative), "Peak learning rate");
  t.add("schedule", choice(s.schedule, {"constant", "cosine", "linear"}),
        "After the warm-up: `constant`, or `cosine` or `linear` decay to 0");
  t.add("warmup", number(s.warmup, kBelowOne), "Share of the steps over which the rate rises");
  t.add("min_warmup_steps", whole(s.min_warmup_steps, 0),
        "However short the run, the rate rises no faster than over this many steps");
  t.add("weight_decay", number(s.weight_decay, kNotNegative), "On matrices only, not on biases, norms or tokens");
  t.add("beta1", number(s.beta1, kBelowOne), "Adam's first moment");
  t.add("beta2", number(s.beta2, kBelowOne), "Adam's second moment");
  t.add("eps", number(s.eps, kPositive), "Adam's epsilon");
  t.add("momentum", number(s.momentum, {0.01, 0.9999, "a number from 0.01 to 0.9999"}),
        "Nesterov momentum of SGD and Muon");
  t.add("clip_norm", number(s.clip_norm, kNotNegative), "Largest norm of the whole gradient; 0 for no limit");
  t.add("label_smoothing", number(s.label_smoothing, kBelowOne), "Share of each target spread over all classes");
  t.add("layer_decay", number(s.layer_decay, kUpToOne), "Each block's rate as a share of the next one's");
  t.add("freeze_blocks", whole(s.freeze_blocks, 0), "Keep the embedding and this many blocks as they are");
  t.add("ema_decay", number(s.ema_decay, kBelowOne), "Evaluate and keep a moving average of the weights; 0 for none");
  t.add("balance_classes", flag(s.balance_classes), "Draw every class equally often");
  t.add("patience", whole(s.patience, 0), "Stop after this many epochs without gain on held-out images; 0 for never");
  t.add("holdout_fraction", number(s.holdout_fraction, {0.01, 0.5, "a number from 0.01 to 0.5"}),
        "Share of the training split held out to validate and calibrate on; by default twice that where thresholds or "
        "intervals rest on it");
  t.add("recall", recalls(s.recall), "For each class named, the share of its images to catch, such as `{defect: 0.9}`");
  t.add("seed", whole(s.seed, 0, kAnySeed), "Seed of the weights, the order, augmentation and dropout");
  t.section("train", Role::housekeeping);
  t.add("max_steps", whole(s.max_steps, 0), "End the run here, without changing the schedule; 0 for no limit");
  t.add("time_limit", duration(s.time_limit), "Shorten the schedule to end within this time, such as `10m`");
  t.add("micro_batch", whole_or_auto(s.micro_batch, 1), "Images per forward pass; affects only speed and memory");
  t.add("log_steps", whole(s.log_steps, 1), "Steps between log lines");
  t.add("eval_epochs", whole(s.eval_epochs, 0), "Epochs between evaluations; 0 for the end only");
  t.add("save_steps", whole(s.save_steps, 0), "Steps between checkpoints; 0 for none but on a stop");
  t.add("keep_checkpoints", whole(s.keep_checkpoints, 1), "How many periodic checkpoints stay");
}

void declare(Table& t, AdaptSettings& s) {
  t.section("adapt", Role::recipe);
  t.add("enabled", flag(s.enabled), "Fit a head on frozen features first, and keep a fine-tune only if it is better");
  t.add("passes", number_or_auto(s.passes, {1, kHuge, "a number of at least 1, or auto"}),
        "Budget in frozen passes of at most 256 patches, when there is no time limit and `train.epochs` is `auto`. "
        "`auto` is 1 on a CPU and 60 on a GPU");
  t.add("blocks", whole_or_auto(s.blocks, 0), "How many of the last blocks to fine-tune");
  t.add("good_enough", number(s.good_enough, kZeroToOne),
        "Cross-validated accuracy above which no fine-tune is tried, unless `train.epochs` is given");
  t.add("reuse_activations", flag(s.reuse_activations),
        "Run the frozen blocks once rather than every epoch, which rules out augmentation");
  t.add("patch_share", number_or_auto(s.patch_share, {0.01, 1, "a number from 0.01 to 1, or auto"}),
        "With reused activations, each step sees this share of an image's patches, mostly from one region; in a "
        "fine-tune at least 64. `auto` is 1, or 0.4 with many classes");
  t.add("head_epochs", whole_or_auto(s.head_epochs, 0),
        "Epochs for which the last block is trained as part of the head. `auto` is 6, or 18 with many classes");
  t.add("head_lr", number(s.head_lr, kNotNegative), "Peak learning rate of those epochs");
  t.add("survey_size", size_or_auto(s.survey_size),
        "Image size of the first frozen pass, which finds the bursts and starts the search for `model.image_size`");
  t.add("max_latency", duration(s.max_latency), "The model is to predict within this time here, such as `4ms`");
}

}  // namespace

std::vector<Field> fields_of(Settings& settings) {
  Table table;
  declare(table, settings.data);
  declare(table, settings.model);
  declare(table, settings.preprocess);
  declare(table, settings.augment);
  declare(table, settings.train);
  declare(table, settings.adapt);
  return table.take();
}

Json to_json(Size size) { return size.is_square() ? Json(size.height) : Json{size.height, size.width}; }

Json to_json(Settings settings) {
  Json sections;
  for (const Field& field : fields_of(settings)) {
    const auto parts = split(field.key, '.');
    sections[parts[0]][parts[1]] = field.get();
  }
  return sections;
}

}  // namespace vit
