#include "train/ranks.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/error.h"
#include "base/module.h"
#include "base/text.h"

namespace vit {
namespace {

/// MPI starts once in a process, and ends with it.
struct Job {
  std::unique_ptr<Transport> transport;
  Sums* on_gpu = nullptr;  // Never destroyed: at exit, the CUDA runtime may have gone before it.
  bool failed = false;
};

Job& job() {
  static Job joined;
  return joined;
}

void leave() {
  if (job().failed) Ranks::joined().abort(1);
  job().transport.reset();
}

/// As MPICH's, Open MPI's and Slurm's launchers announce it. A batch script's own commands have none of these.
int64_t launched_count() {
  int64_t most = 1;
  for (const auto* name : {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"})
    most = std::max(most, parse_integer(environment(name)).value_or(1));
  return most;
}

template <class Function>
Function* open_module(const std::string& name) {
  try {
    return reinterpret_cast<Function*>(module_entry(name));
  } catch (const Error& error) {
    fail("this build cannot train in several processes: {}. With --alone, each trains by itself", error.what());
  }
}

}  // namespace

Ranks Ranks::join() {
  const int64_t launched = launched_count();
  if (job().transport || launched == 1) return joined();
  job().transport.reset(open_module<decltype(vit_open_mpi)>("mpi")());
  // Registered now, it runs before MPI's own exit handlers. Any later, the launcher would take the exit for a crash.
  std::atexit(leave);
  if (joined().count() == launched) return joined();
  job().transport.reset();
  fail<UsageError>(
      "{} processes were started, but they cannot reach each other. Use the mpirun of the MPI that vit was built with, "
      "or srun --mpi=pmi2; with --alone, each trains by itself",
      launched);
}

Ranks Ranks::joined() { return Ranks(job().transport.get()); }

void Ranks::broadcast(void* bytes, int64_t size) const {
  if (transport_ != nullptr) transport_->broadcast(bytes, size, 0);
}

std::string Ranks::broadcast(std::string text) const {
  text.resize(broadcast(text.size()));
  broadcast(text.data(), std::ssize(text));
  return text;
}

void Ranks::gather(void* rows, int64_t row_bytes, int64_t total, int64_t kept) const {
  for (int rank = 0; transport_ != nullptr && rank < count(); ++rank) {
    const Range part = part_of(total, count(), rank);
    if (part.first >= kept) break;
    transport_->broadcast(static_cast<char*>(rows) + part.first * row_bytes,
                          std::min(part.count, kept - part.first) * row_bytes, rank);
  }
}

void Ranks::sum(std::span<float> values) const {
  if (transport_ == nullptr) return;
  transport_->start(values);
  transport_->finish();
}

bool Ranks::on_any(bool condition) const {
  float holds = condition ? 1 : 0;
  sum({&holds, 1});
  return holds > 0;
}

Sums* Ranks::sums_on(int gpu) const {
  if (transport_ == nullptr || gpu < 0) return transport_;
  if (job().on_gpu == nullptr) job().on_gpu = open_module<decltype(vit_open_nccl)>("nccl")(*transport_, gpu);
  return job().on_gpu;
}

void Ranks::mark_failed() const {
  if (transport_ != nullptr) job().failed = true;
}

void Ranks::abort(int status) const {
  if (transport_ == nullptr) return;
  job().failed = false;  // Aborting runs the exit handlers too.
  transport_->abort(status);
}

}  // namespace vit
