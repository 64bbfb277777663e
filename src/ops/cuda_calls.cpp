#include "ops/cuda_calls.h"

#include "base/error.h"

#if VIT_CUDA
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

namespace vit::cuda {

int generation_of(c10::Device gpu) {
  int major = 0;
  C10_CUDA_CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, gpu.index()));
  return major;
}

struct Recorder::Shared {
  c10::cuda::CUDAStream stream;  // The default one cannot be recorded.
  c10::MempoolId_t pool;
};

std::function<void()> Recorder::record(c10::Device gpu, const std::function<void()>& work) {
  if (!shared_)
    shared_ = std::make_shared<Shared>(c10::cuda::getStreamFromPool(false, gpu.index()), at::cuda::graph_pool_handle());
  const c10::cuda::CUDAStreamGuard stream(shared_->stream);
  c10::cuda::device_synchronize();
  c10::cuda::CUDACachingAllocator::emptyCache();  // Nothing can be freed while recording.
  const auto graph = std::make_shared<at::cuda::CUDAGraph>();
  graph->capture_begin(shared_->pool, cudaStreamCaptureModeThreadLocal);
  try {
    work();
  } catch (...) {
    graph->capture_end();
    throw;
  }
  graph->capture_end();
  return [graph] { graph->replay(); };
}

}  // namespace vit::cuda
#else
namespace vit::cuda {

int generation_of(c10::Device /*gpu*/) { unreachable(); }

// NOLINTNEXTLINE(*-member-functions-to-static)
std::function<void()> Recorder::record(c10::Device /*gpu*/, const std::function<void()>& /*work*/) { unreachable(); }

}  // namespace vit::cuda
#endif
