#include "api/engine.h"

#include <atomic>

#include "api/guard.h"
#include "api/guessing.h"
#include "api/logging.h"
#include "base/module.h"

namespace vit {
namespace {

std::atomic<const Engine*>& loaded_engine() {
  static std::atomic<const Engine*> loaded = nullptr;
  return loaded;
}

}  // namespace

const Engine& engine() {
  if (loaded_engine() == nullptr) {
    void* entry = with_error_prefix("this install can only run models: training and auditing need its engine",
                                    [] { return module_entry("engine"); });
    loaded_engine() = reinterpret_cast<decltype(&vit_open_engine)>(entry)();
  }
  return *loaded_engine();
}

Machine machine_for(const RuntimeOptions& options, const Log& log) {
  const auto find_gpu = [&](const GpuRequest& request) {
    return VIT_CUDA != 0 ? engine().find_gpu(request, log) : std::nullopt;
  };
  return choose_machine(options, find_gpu, log);
}

TrainResult train(const TrainOptions& options) {
  const auto guess = [&](const Settings& settings, const Context& context) {
    ConfigOptions config{"recipe:default.yaml", {"data.encoding=" + settings.data.encoding}};
    if (!settings.model.pretrained.empty()) config.overrides.push_back("model.pretrained=" + settings.model.pretrained);
    return guessed_list(settings.data, {"", config, options.runtime, options.on_progress, options.on_log}, context);
  };
  return guarded([&] {
    return engine().train(options, guess, {log_to(options.on_log), options.on_progress, options.should_stop});
  });
}

Audit audit(const AuditOptions& options) {
  return guarded([&] { return engine().audit(options, {log_to(options.on_log), options.on_progress}); });
}

int process_rank() { return loaded_engine() != nullptr ? engine().process_rank() : 0; }

void abort_processes(int status) {
  if (loaded_engine() != nullptr) engine().abort_processes(status);
}

}  // namespace vit
