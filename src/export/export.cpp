#include "export/export.h"

#include "base/error.h"
#include "base/random.h"
#include "export/foreign_writer.h"
#include "export/onnx.h"
#include "image/preprocess.h"
#include "weights/compact.h"
#include "weights/folder_config.h"
#include "weights/tensor_file.h"

namespace vit {
namespace {

constexpr auto kConfigFile = "config.json";
constexpr auto kWeightsHash = "vit_weights";

void require_expressible(const Deployable& deployable, ExportFormat format) {
  const std::string for_timm = timm_obstacle(deployable);
  const std::string for_hf = transformers_obstacle(deployable);
  const bool timm = format == ExportFormat::safetensors;
  if ((timm ? for_timm : for_hf).empty()) return;
  const char* other = timm ? " or hf" : " or safetensors";
  fail<UsageError>("{} cannot express this model's {}; --format onnx{} can", timm ? "timm" : "transformers",
                   timm ? for_timm : for_hf, (timm ? for_hf : for_timm).empty() ? other : "");
}

void warn_of_other_crops(const Deployable& deployable, CropRounding theirs, const Log& log) {
  const PreprocessSettings& settings = deployable.preprocess;
  const ModelSettings& model = deployable.model->settings;
  const auto [resized, input] = std::pair(Preprocessor(model, settings).resized_size(), *model.image_size);
  const bool odd_margin = (resized.height - input.height) % 2 != 0 || (resized.width - input.width) % 2 != 0;
  if (settings.crop_rounding == theirs || (settings.resize != Resize::crop && !odd_margin)) return;
  log.warn(
      "that library has the other preprocess.crop_rounding, so it crops some pictures one pixel apart; --format onnx "
      "is exact");
}

void warn_of_own_reading(const PixelReading& reading, const Log& log) {
  std::vector<std::string> steps;
  if (!reading.bands.empty()) steps.push_back(fmt::format("take the bands {}", reading.bands));
  if (reading.range)
    steps.push_back(fmt::format("stretch {:g} to {:g} over 0 to 255", reading.range->low, reading.range->high));
  if (reading.background != kAuto)
    steps.push_back(fmt::format("lay transparency on the grey level {}", *reading.background));
  if (!steps.empty()) log.warn("before that library sees a picture, your code must {}", fmt::join(steps, ", and "));
}

std::string hash_of(const fs::path& file) { return fmt::format("{:016x}", hash_bytes(MappedFile(file).bytes())); }

/// The hash tells an export from a model that was trained further and saved over it, with the same config.
bool is_unchanged_export(const fs::path& folder) {
  if (!fs::exists(folder / kConfigFile) || !fs::exists(folder / kWeightFiles[0])) return false;
  const Json config = Json::parse(read_file(folder / kConfigFile), nullptr, false);
  return config.contains(kWeightsHash) && config[kWeightsHash] == hash_of(folder / kWeightFiles[0]);
}

/// An earlier export is replaced; any other model is not.
void make_room(const fs::path& file, const std::function<bool()>& is_export) {
  if (fs::exists(file) && !is_export())
    fail<UsageError>("{} is there already, and is not as vit exported it; remove it, or choose another --out",
                     file.string());
  make_folder(fs::absolute(file).parent_path());
}

void export_compact(const Deployable& deployable, const fs::path& path) {
  make_room(path, [&] { return fs::is_regular_file(path) && (fs::is_empty(path) || holds_compact_model(path)); });
  Checkpoint checkpoint{.classes = deployable.task->classes(),
                        .weights = deployable.weights,
                        .calibration = deployable.calibration,
                        .familiarity = deployable.familiarity,
                        .int8 = deployable.int8};
  Settings& settings = checkpoint.config.settings;
  settings.model = deployable.model->settings;
  settings.model.pretrained.clear();  // It may be a path.
  settings.preprocess = deployable.preprocess;
  settings.data.task = deployable.task->kind();
  if (deployable.precision == Precision::int8) round_to_levels(checkpoint.weights, checkpoint.int8);
  std::set<std::string> in_bf16;
  for (const Parameter& parameter : deployable.model->parameters) {
    const bool is_wide = checkpoint.weights.at(parameter.name).type() == Array::Type::float32;
    if (is_wide && parameter.is_bulky() && deployable.precision != Precision::fp32) in_bf16.insert(parameter.name);
  }
  write_compact(path, std::move(checkpoint), in_bf16);
}

void check_precision(std::optional<Precision> precision, ExportFormat format, const Log& log) {
  if (!precision || precision == Precision::fp32) return;
  const bool has_int8 = format == ExportFormat::compact || format == ExportFormat::onnx;
  if (precision == Precision::int8 && !has_int8)
    fail<UsageError>("that format has no int8 weights; --format compact and onnx do");
  if (precision == Precision::fp16 && format == ExportFormat::compact)
    fail<UsageError>("a compact model's --precision is bf16, int8 or fp32");
  if (precision != Precision::int8 && format != ExportFormat::compact)
    log.warn("the weights are written in fp32; --format compact has them in bf16");
}

}  // namespace

Arrays calibrated_weights(const Deployable& deployable) {
  const Classes& unit = deployable.task->classes();
  const Calibration& calibration = deployable.calibration;
  std::vector<float> offsets;
  for (size_t i = 0; i < unit.names.size(); ++i)
    offsets.push_back(static_cast<float>(unit.centre + unit.spread * calibration.shift(i)));
  Arrays weights = deployable.weights;
  for (const Parameter& parameter : deployable.model->parameters) {
    if (parameter.role != ParameterRole::head) continue;
    Array& values = weights[parameter.name];
    values = values / (calibration.temperature / unit.spread);
    if (!parameter.is_matrix()) values = values + Array(values.shape(), offsets);
  }
  return weights;
}

void export_model(const Deployable& deployable, ExportFormat format, const fs::path& path, const Log& log) {
  check_precision(deployable.precision, format, log);
  if (format == ExportFormat::compact) {
    export_compact(deployable, path);
    return;
  }
  if (format == ExportFormat::onnx) {
    if (path.extension() != ".onnx") fail<UsageError>("{}: an ONNX file's name must end in .onnx", path.string());
    const std::string bytes = onnx_bytes(deployable);
    constexpr size_t kThroughProducer = 7;
    make_room(path, [&] {
      return fs::is_empty(path) || MappedFile(path).bytes().starts_with(bytes.substr(0, kThroughProducer));
    });
    write_file(path, bytes);
    return;
  }
  require_expressible(deployable, format);
  const bool timm = format == ExportFormat::safetensors;
  warn_of_other_crops(deployable, timm ? CropRounding::even : CropRounding::down, log);
  warn_of_own_reading(deployable.preprocess.reading, log);
  ForeignModel foreign = (timm ? as_timm : as_transformers)(deployable, calibrated_weights(deployable));
  foreign.config[kOwnSection]["data.task"] = name_of(deployable.task->kind());
  foreign.config[kAnswersSection] = {{"thresholds", deployable.calibration.thresholds},
                                     {"margin", deployable.calibration.margin}};
  if (timm && path.extension() == ".safetensors") {
    make_room(path, [&] {
      Checkpoint ignored;
      return fs::is_empty(path) || read_embedded_config(read_tensor_file(path).values, ignored);
    });
    write_safetensors(path, {{{"format", "pt"}, {"config", foreign.config.dump()}}, foreign.weights});
    return;
  }
  for (const auto* file : {kConfigFile, kWeightFiles[0]})
    make_room(path / file, [&] { return is_unchanged_export(path); });
  if (!timm) {
    make_room(path / kPreprocessorFile, [&] {
      return is_unchanged_export(path) && Json::parse(read_file(path / kConfigFile)).contains("model_type");
    });
  }
  write_safetensors(path / kWeightFiles[0], {{{"format", "pt"}}, foreign.weights});
  foreign.config[kWeightsHash] = hash_of(path / kWeightFiles[0]);
  write_file(path / kConfigFile, foreign.config.dump(2) + "\n");
  if (!timm) write_file(path / kPreprocessorFile, foreign.preprocessor.dump(2) + "\n");
}

}  // namespace vit
