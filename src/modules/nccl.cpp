#include <cuda_runtime_api.h>
#include <nccl.h>

#include <stdexcept>
#include <string>

#include "train/transport.h"

namespace vit {
namespace {

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(result));
}

void check(ncclResult_t result) {
  if (result != ncclSuccess) throw std::runtime_error(std::string("NCCL: ") + ncclGetErrorString(result));
}

/// The sums run on a stream of their own, beside the backward pass. The host waits for neither.
class Nccl : public Sums {
 public:
  Nccl(Transport& transport, int device) {
    const Transport::Place place = transport.place();
    ncclUniqueId id{};
    if (place.rank == 0) check(ncclGetUniqueId(&id));
    transport.broadcast(&id, sizeof(id), 0);
    check(cudaSetDevice(device));
    const ncclResult_t joined = ncclCommInitRank(&ring_, place.count, id, place.rank);
    if (joined == ncclInvalidUsage)
      throw std::runtime_error("each process needs a GPU of its own; start fewer, or add --device cpu");
    check(joined);
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming));
  }

  void start(std::span<float> values) override {
    order(cudaStreamLegacy, stream_);
    check(ncclAllReduce(values.data(), values.data(), values.size(), ncclFloat, ncclSum, ring_, stream_));
  }

  void finish() override { order(stream_, cudaStreamLegacy); }

 private:
  void order(cudaStream_t first, cudaStream_t then) {
    check(cudaEventRecord(event_, first));
    check(cudaStreamWaitEvent(then, event_, 0));
  }

  ncclComm_t ring_ = nullptr;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t event_ = nullptr;
};

}  // namespace
}  // namespace vit

vit::Sums* vit_open_nccl(vit::Transport& transport, int device) { return new vit::Nccl(transport, device); }
