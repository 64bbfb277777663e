#pragma once

#include "base/context.h"
#include "model/architecture.h"
#include "runtime/extract.h"
#include "runtime/machine.h"
#include "vit/audit.h"
#include "vit/train.h"

namespace vit {

/// Gives the text of a list with labels for the photos of settings that have `data.guess`.
using GuessLabels = std::function<std::string(const Settings&, const Context&)>;

/// All that needs LibTorch. It is a module, libvit_engine.so, which only training, auditing and a GPU load.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual TrainResult train(const TrainOptions& options, const GuessLabels& guess, const Context& context) const = 0;
  virtual Audit audit(const AuditOptions& options, const Context& context) const = 0;

  virtual std::optional<Gpu> find_gpu(const GpuRequest& request, const Log& log) const = 0;
  /// Puts the weights on the machine's GPU, for as long as the encoders live.
  virtual Encoders on_gpu(const Architecture& model, const Arrays& weights, const Machine& machine) const = 0;

  virtual int process_rank() const = 0;
  virtual void abort_processes(int status) const = 0;
};

}  // namespace vit

extern "C" VIT_API const vit::Engine* vit_open_engine();
