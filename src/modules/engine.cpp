#include "predict/engine.h"

#include "flows/audit.h"
#include "flows/gpu_encoders.h"
#include "flows/run.h"
#include "flows/torch_errors.h"
#include "ops/device.h"
#include "train/ranks.h"

namespace vit {
namespace {

class TorchEngine : public Engine {
 public:
  TrainResult train(const TrainOptions& options, const GuessLabels& guess, const Context& context) const override {
    try {
      return with_plain_errors([&] { return run_training(options, guess, context); });
    } catch (...) {
      Ranks::joined().mark_failed();
      throw;
    }
  }

  Audit audit(const AuditOptions& options, const Context& context) const override {
    return with_plain_errors([&] { return run_audit(options, context); });
  }

  std::optional<Gpu> find_gpu(const GpuRequest& request, const Log& log) const override {
    return with_plain_errors([&] { return vit::find_gpu(request, 0, log); });
  }

  Encoders on_gpu(const Architecture& model, const Arrays& weights, const Machine& machine) const override {
    return with_plain_errors([&] { return upload_model(model, weights, machine); });
  }

  int process_rank() const override { return Ranks::joined().place().rank; }
  void abort_processes(int status) const override { Ranks::joined().abort(status); }
};

}  // namespace
}  // namespace vit

const vit::Engine* vit_open_engine() {
  static const vit::TorchEngine engine;
  return &engine;
}
