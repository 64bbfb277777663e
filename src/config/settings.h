#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/size.h"
#include "config/tasks.h"

// Every setting and its default. fields.cpp gives each its key, range and meaning.

namespace vit {

enum class LabelLevel : uint8_t { automatic, top, leaf, name };
enum class ListNumbers : uint8_t { automatic, labels, positions };

/// What the automatic split keeps on one side, beside a `data.group`.
enum class KeepTogether : uint8_t { bursts, copies };

/// A class's name, and the data's label for it where the config gives one.
struct ClassName {
  std::string label;
  std::string name;
};

struct DataSettings {
  std::string path;
  std::string eval_path;
  std::optional<TaskKind> task;  ///< Nothing for `auto`. A model's own settings always have one.
  double eval_fraction = 0.1;
  int64_t split_seed = 1024;
  std::vector<ClassName> class_names;
  LabelLevel label_level = LabelLevel::automatic;
  std::vector<std::string> label_column;
  ListNumbers list_numbers = ListNumbers::automatic;
  std::string group;
  int64_t cache_mb = 2048;
  double max_unreadable = 0.05;
  KeepTogether keep_together = KeepTogether::bursts;
  std::string root;
  std::vector<std::string> exclude;
  std::string encoding;
  std::vector<std::string> guess;  ///< The classes, where the images have no labels.
  std::string guesser = "google/siglip2-base-patch16-224";
};

enum class Activation : uint8_t { gelu, relu, gelu_tanh };
/// In the same order, and as timm calls them too.
constexpr std::array kActivationNames{"gelu", "relu", "gelu_tanh"};

enum class Pool : uint8_t { class_token, mean, class_and_mean, distilled, attention };
enum class Stem : uint8_t { patch, conv };
enum class PositionResize : uint8_t { antialiased, plain, corners };
enum class Init : uint8_t { timm, paddle, pytorch };

struct ModelSettings {
  std::string pretrained;
  SizeOrAuto image_size = 224;
  int64_t patch_size = 16;
  int64_t in_channels = 3;
  int64_t embed_dim = 192;
  int64_t depth = 12;
  int64_t num_heads = 3;
  AutoOr mlp_dim = kAuto;
  double mlp_ratio = 4;
  bool qkv_bias = true;
  double qk_scale = 0;
  Activation activation = Activation::gelu;
  double layer_norm_eps = 1e-6;
  double layer_scale = 0;
  bool class_token = true;
  bool distillation_token = false;
  int64_t registers = 0;
  Pool pool = Pool::class_token;
  bool norm_after_pool = false;
  Stem stem = Stem::patch;
  double dropout = 0;
  double attention_dropout = 0;
  double drop_path = 0;
  Init init = Init::timm;
  PositionResize position_resize = PositionResize::antialiased;
  bool unit_features = false;

  int64_t leading_tokens() const { return (class_token ? 1 : 0) + (distillation_token ? 1 : 0) + registers; }
  int64_t hidden_dim() const {
    return mlp_dim.value_or(static_cast<int64_t>(static_cast<double>(embed_dim) * mlp_ratio));
  }
  int64_t feature_dim() const {
    switch (pool) {
      case Pool::class_token:
      case Pool::mean:
      case Pool::attention:
        break;
      case Pool::class_and_mean:
      case Pool::distilled:
        return 2 * embed_dim;
    }
    return embed_dim;
  }
};

enum class Resize : uint8_t { squash, crop, pad, automatic };
enum class Interpolation : uint8_t { bilinear, bicubic };
enum class CropRounding : uint8_t { down, even };

/// The values that become black and white.
struct ValueRange {
  double low = 0;
  double high = 0;
};

/// How a file's samples become 8-bit RGB. What training leaves open is read as a viewer would show it.
struct PixelReading {
  std::optional<ValueRange> range;
  AutoOr background;
  std::vector<int64_t> bands;     ///< Counted from 1.
  bool tiff_as_rendered = false;  ///< By libtiff, which takes the first band and calls a fourth one alpha.
};

struct PreprocessSettings {
  Resize resize = Resize::squash;
  double crop_fraction = 1;
  CropRounding crop_rounding = CropRounding::down;
  Interpolation interpolation = Interpolation::bilinear;
  std::vector<double> mean{0.5};
  std::vector<double> stddev{0.5};
  PixelReading reading;
};

struct AugmentSettings {
  double crop_scale = 1;
  int64_t crop_padding = 0;
  double flip = 0;
  double color_jitter = 0;
  bool trivial = false;
  double erase = 0;
  double mixup = 0;
  double cutmix = 0;
  AutoOr fade_epochs = 0;
  bool flip_is_auto = false;

  bool operator==(const AugmentSettings&) const = default;
};

enum class OptimizerKind : uint8_t { adam, adamw, sgd, muon };
enum class ScheduleKind : uint8_t { constant, cosine, linear };

struct Seconds {
  double value = 0;
};

struct TrainSettings {
  AutoOr epochs = 10;
  AutoOr batch_size = 32;
  OptimizerKind optimizer = OptimizerKind::adamw;
  double lr = 1e-4;
  ScheduleKind schedule = ScheduleKind::constant;
  double warmup = 0;
  int64_t min_warmup_steps = 0;
  double weight_decay = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double momentum = 0.9;
  double clip_norm = 0;
  double label_smoothing = 0;
  double layer_decay = 1;
  int64_t freeze_blocks = 0;
  double ema_decay = 0;
  bool balance_classes = false;
  int64_t patience = 0;
  double holdout_fraction = 0.1;
  int64_t seed = 0;
  int64_t max_steps = 0;
  Seconds time_limit;
  AutoOr micro_batch = kAuto;
  int64_t log_steps = 50;
  int64_t eval_epochs = 1;
  int64_t save_steps = 500;
  int64_t keep_checkpoints = 3;
  std::map<std::string, double> recall;
};

/// An adaptation looks at every image with this grid first. It takes under half of the usual one's arithmetic, and
/// with the last block trained, most sets lose nothing by it.
constexpr int64_t kSurveyGrid = 11;

struct AdaptSettings {
  bool enabled = false;
  double passes = 5;  ///< 0 for `auto`.
  AutoOr blocks = kAuto;
  double good_enough = 0.98;
  bool reuse_activations = true;
  double patch_share = 1;  ///< 0 for `auto`.
  AutoOr head_epochs = 0;
  double head_lr = 1e-3;
  SizeOrAuto survey_size = kAuto;
  Seconds max_latency;
};

struct Settings {
  DataSettings data;
  ModelSettings model;
  PreprocessSettings preprocess;
  AugmentSettings augment;
  TrainSettings train;
  AdaptSettings adapt;
};

}  // namespace vit
