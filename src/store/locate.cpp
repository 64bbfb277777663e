#include "store/locate.h"

#include "base/error.h"
#include "store/hub.h"
#include "store/run_folder.h"
#include "weights/folder_config.h"

namespace vit {
namespace {

fs::path file_in_folder(const fs::path& folder, const Log& log) {
  if (is_finished_run(folder)) return folder / kFinalFile;
  for (const auto* name : kWeightFiles) {
    if (fs::exists(folder / name)) return folder / name;
  }
  if (!is_started_run(folder))
    fail("{}: the folder has no {} and no {}", folder.string(), kFinalFile,
         fmt::join(std::span(kWeightFiles).first(2), " or "));
  const auto checkpoints = periodic_checkpoints(folder);
  if (checkpoints.empty())
    fail("{}: the run has no checkpoint yet; `vit train --resume` continues it", folder.string());
  log.warn("{} did not finish; using {}", folder.string(), checkpoints[0].string());
  return checkpoints[0];
}

fs::path from_latest_run(const std::string& name, const Log& log) {
  const fs::path link = fs::path(kLatestRun) / (name.empty() ? kFinalFile : name);
  const auto unfinished = newest_unfinished_run();
  if (!fs::exists(link)) {
    const std::string hint =
        unfinished ? fmt::format("; {} did not finish, and `vit train --resume` continues it", unfinished->string())
                   : "";
    if (name.empty()) fail("there is no finished run in {}/; train one, or give --model{}", kRunsFolder, hint);
    fail("{}: no such file, here or in {}{}", name, kLatestRun,
         fs::path(name).has_extension() ? hint : "; a hub name is owner/name");
  }
  const fs::path file = fs::proximate(link);
  log.info("Using {}", file.string());
  if (unfinished && is_started_run(kLatestRun) &&
      fs::last_write_time(*unfinished / kConfigFile) > fs::last_write_time(fs::path(kLatestRun) / kConfigFile)) {
    log.warn("a newer run, {}, did not finish; `vit train --resume` continues it", unfinished->string());
  }
  return file;
}

/// A mistyped path must not be sent to the hub.
bool looks_like_a_path(const fs::path& model) {
  const fs::path extension = model.extension();
  return *model.begin() == kRunsFolder || fs::exists(*model.begin()) || extension == ".pt" || extension == ".pth" ||
         extension == ".bin" || extension == ".safetensors" || extension == ".vit";
}

}  // namespace

fs::path locate_model(const std::string& model, const Context& context) {
  fs::path path = expand_home(model);
  if (fs::is_directory(path)) return file_in_folder(path, context.log);
  if (fs::exists(path)) return path;
  if (!path.has_parent_path()) return from_latest_run(model, context.log);
  if (!is_hub_name(model) || looks_like_a_path(path)) fail("{}: no such file or folder", model);
  return file_in_folder(fetch_from_hub(model, context), context.log);
}

}  // namespace vit
