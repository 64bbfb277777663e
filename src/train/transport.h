#pragma once

#include <cstdint>
#include <span>

#include "vit/api.h"

// What the MPI and NCCL modules implement. Each is loaded only by a run that needs it, because merely linking MPI
// would add 0.4 s to every start.

namespace vit {

/// Every process of a job must make the same calls in the same order.
class Sums {
 public:
  virtual ~Sums() = default;

  /// Begins to replace `values` with their sum over all processes. They must be left alone until finish().
  virtual void start(std::span<float> values) = 0;
  virtual void finish() = 0;
};

class Transport : public Sums {
 public:
  struct Place {
    int rank = 0;
    int count = 1;
    int local_rank = 0;    ///< Among the processes on this machine.
    int sharing_cpus = 1;  ///< How many of those may run on the same CPUs as this one.
  };

  virtual Place place() const = 0;
  virtual void broadcast(void* bytes, int64_t count, int from_rank) = 0;
  virtual void abort(int status) = 0;
};

}  // namespace vit

extern "C" {
VIT_API vit::Transport* vit_open_mpi();

/// For values in a GPU's memory, in order with the work on its default stream.
VIT_API vit::Sums* vit_open_nccl(vit::Transport& transport, int device);
}
