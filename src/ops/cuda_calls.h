#pragma once

#include <c10/core/Device.h>

#include <functional>
#include <memory>

// All that needs CUDA's own headers. In a build without them there is no GPU, so none of it is called.

namespace vit::cuda {

/// The major number of the card's compute capability.
int generation_of(c10::Device gpu);

/// Makes CUDA graphs that share their working memory, so they must not run at the same time.
class Recorder {
 public:
  /// Records the kernels that `work` launches, without running them. The result launches them all at once.
  std::function<void()> record(c10::Device gpu, const std::function<void()>& work);

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace vit::cuda
