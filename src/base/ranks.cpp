#include "base/ranks.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace vit::ranks {
namespace {

struct Job {
  std::unique_ptr<Transport> transport;
  std::unique_ptr<Sums> on_gpu;
  bool failed = false;
};

Job& job() {
  static Job joined;
  return joined;
}

std::unique_ptr<Transport>& transport() { return job().transport; }

void leave() {
  if (job().failed) abort(1);
  job().on_gpu.reset();
  transport().reset();
}

/// As MPICH's, Open MPI's and Slurm's launchers announce it. A batch script's own commands have none of these.
int64_t launched_count() {
  int64_t most = 1;
  for (const auto* name : {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"})
    most = std::max(most, parse_integer(environment(name)).value_or(1));
  return most;
}

/// A module lies beside this library.
template <class Function>
Function* open_module(const std::string& name) {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&join), &self);
  const auto path = std::filesystem::path(self.dli_fname).replace_filename(fmt::format("libvit_{}.so", name));
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (module == nullptr)
    fail("this build cannot train in several processes: {}. With --alone, each trains by itself", dlerror());
  return reinterpret_cast<Function*>(dlsym(module, ("vit_open_" + name).c_str()));
}

}  // namespace

void join() {
  const int64_t launched = launched_count();
  if (transport() || launched == 1) return;
  transport().reset(open_module<decltype(vit_open_mpi)>("mpi")());
  // Registered now, it runs before MPI's own exit handlers. Any later, the launcher would take the exit for a crash.
  std::atexit(leave);
  if (count() == launched) return;
  transport().reset();
  fail<UsageError>(
      "{} processes were started, but they cannot reach each other. Use the mpirun of the MPI that vit was built with, "
      "or srun --mpi=pmi2; with --alone, each trains by itself",
      launched);
}

Transport::Place place() { return transport() ? transport()->place() : Transport::Place(); }

void broadcast(void* bytes, int64_t size) {
  if (transport()) transport()->broadcast(bytes, size, 0);
}

std::string agreed(std::string text) {
  text.resize(agreed(text.size()));
  broadcast(text.data(), std::ssize(text));
  return text;
}

void gather(void* rows, int64_t row_bytes, int64_t total, int64_t kept) {
  for (int rank = 0; transport() && rank < count(); ++rank) {
    const Range part = part_of(total, count(), rank);
    if (part.first >= kept) break;
    transport()->broadcast(static_cast<char*>(rows) + part.first * row_bytes,
                           std::min(part.count, kept - part.first) * row_bytes, rank);
  }
}

void sum(std::span<float> values) {
  if (!transport()) return;
  transport()->start(values);
  transport()->finish();
}

bool on_any(bool condition) {
  float count = condition ? 1 : 0;
  sum({&count, 1});
  return count > 0;
}

Sums* sums_on(int gpu) {
  if (!transport() || gpu < 0) return transport().get();
  if (!job().on_gpu) job().on_gpu.reset(open_module<decltype(vit_open_nccl)>("nccl")(*transport(), gpu));
  return job().on_gpu.get();
}

void mark_failed() { job().failed = true; }

void abort(int status) {
  job().failed = false;  // Aborting runs the exit handlers too.
  if (transport()) transport()->abort(status);
}

}  // namespace vit::ranks
