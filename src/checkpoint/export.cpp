#include "checkpoint/export.h"

#include <ATen/ATen.h>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/foreign_writer.h"
#include "checkpoint/hub.h"
#include "checkpoint/onnx.h"
#include "checkpoint/tensor_file.h"

namespace vit {
namespace {

constexpr auto kConfigFile = "config.json";

void require_expressible(const Deployable& deployable, ExportFormat format) {
  const std::string for_timm = timm_obstacle(deployable);
  const std::string for_hf = transformers_obstacle(deployable);
  const bool timm = format == ExportFormat::safetensors;
  if ((timm ? for_timm : for_hf).empty()) return;
  const char* other = timm ? " or hf" : " or safetensors";
  fail<UsageError>("{} cannot express this model's {}; --format onnx{} can", timm ? "timm" : "transformers",
                   timm ? for_timm : for_hf, (timm ? for_hf : for_timm).empty() ? other : "");
}

/// Neither library has a temperature, so it goes into the head.
StateDict calibrated_weights(const Deployable& deployable) {
  StateDict weights = deployable.model->state_dict();
  for (auto& [name, tensor] : weights) tensor = tensor.cpu() / (name.starts_with("head") ? deployable.temperature : 1);
  return weights;
}

void warn_of_other_crops(const Deployable& deployable, CropRounding theirs) {
  const PreprocessSettings& settings = deployable.preprocess;
  if (settings.crop_rounding == theirs || (settings.resize != Resize::crop && settings.crop_fraction == 1)) return;
  log::warn("that library rounds a centre crop's margin the other way, so it may see some pictures one pixel apart");
}

/// An earlier export is replaced; any other model is not.
void prepare_folder(const fs::path& folder) {
  const bool is_export = fs::exists(folder / kConfigFile) &&
                         Json::parse(read_file(folder / kConfigFile), nullptr, false).contains(kOwnSection);
  for (const auto* file : {kConfigFile, kWeightFiles[0]}) {
    if (!is_export && fs::exists(folder / file))
      fail<UsageError>("{} already has a {}, which vit did not export; choose another --out", folder.string(), file);
  }
  make_folder(folder);
}

}  // namespace

void export_model(const Deployable& deployable, ExportFormat format, const fs::path& path) {
  if (format == ExportFormat::onnx) {
    if (path.extension() != ".onnx") fail<UsageError>("{}: an ONNX file's name must end in .onnx", path.string());
    make_folder(fs::absolute(path).parent_path());
    write_file(path, onnx_bytes(deployable));
    return;
  }
  require_expressible(deployable, format);
  const bool timm = format == ExportFormat::safetensors;
  warn_of_other_crops(deployable, timm ? CropRounding::even : CropRounding::down);
  const ForeignModel foreign = (timm ? as_timm : as_transformers)(deployable, calibrated_weights(deployable));
  if (timm && path.extension() == ".safetensors") {
    make_folder(fs::absolute(path).parent_path());
    write_safetensors(path, {{{"format", "pt"}, {"config", foreign.config.dump()}}, foreign.weights});
    return;
  }
  prepare_folder(path);
  write_file(path / kConfigFile, foreign.config.dump(2) + "\n");
  if (!timm) write_file(path / "preprocessor_config.json", foreign.preprocessor.dump(2) + "\n");
  write_safetensors(path / kWeightFiles[0], {{{"format", "pt"}}, foreign.weights});
}

}  // namespace vit
