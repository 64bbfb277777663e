#pragma once

#include <ATen/DeviceAccelerator.h>
#include <c10/core/Event.h>

namespace vit::ops {

/// Keeps the host one step ahead of a GPU: enough that the GPU never waits, and so little that the host's clock times
/// the work and not the queueing.
class Pace {
 public:
  /// To be called once a step's work has been queued.
  void wait_for_the_step_before(c10::Device device) {
    if (!device.is_cuda()) return;
    if (!step_ended_) step_ended_.emplace(device.type());
    step_ended_->synchronize();
    step_ended_->record(at::accelerator::getCurrentStream(device.index()));
  }

 private:
  std::optional<c10::Event> step_ended_;
};

}  // namespace vit::ops
