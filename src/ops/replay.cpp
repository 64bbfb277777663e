#include "ops/replay.h"

#include <ATen/ATen.h>

namespace vit::ops {
namespace {

/// Libraries set themselves up in the first run, which a recording cannot hold, and a rare shape is not worth one.
constexpr int64_t kRunsBeforeRecording = 2;

}  // namespace

void Replay::run(c10::Device device, std::span<const Tensor> inputs, const Work& work) {
  if (!device.is_cuda()) {
    work(inputs);
    return;
  }
  std::vector<int64_t> shapes;
  for (const Tensor& input : inputs) shapes.append_range(input.sizes());
  Recording& recording = by_shapes_[shapes];
  if (recording.times_seen++ < kRunsBeforeRecording) {
    work(inputs);
    return;
  }

  if (!recording.launch) {
    recording.inputs.clear();
    for (const Tensor& input : inputs) recording.inputs.push_back(at::empty_like(input));
    recording.launch = recorder_.record(device, [&] { work(recording.inputs); });
  }
  for (size_t i = 0; i < inputs.size(); ++i) recording.inputs[i].copy_(inputs[i]);
  recording.launch();
}

}  // namespace vit::ops
