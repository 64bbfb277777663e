#pragma once

#include <span>

#include "ops/cuda_calls.h"
#include "ops/tensors.h"

namespace vit::ops {

/// Work that comes again and again. On a GPU it is soon recorded as a CUDA graph, and then costs the host one launch
/// instead of hundreds; elsewhere it is simply done.
class Replay {
 public:
  using Work = std::function<void(std::span<const Tensor> inputs)>;

  /// Given inputs of the same shapes, `work` must launch the same kernels, on the same tensors but for those inputs.
  /// It leaves its results in tensors that outlive this.
  void run(c10::Device device, std::span<const Tensor> inputs, const Work& work);

 private:
  struct Recording {
    int64_t times_seen = 0;
    std::vector<Tensor> inputs;
    std::function<void()> launch;
  };

  cuda::Recorder recorder_;
  std::map<std::vector<int64_t>, Recording> by_shapes_;
};

}  // namespace vit::ops
