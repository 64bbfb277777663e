// MPI's default for any error is to end the whole job, which is what a lost process calls for.

#include <mpi.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "train/transport.h"

namespace vit {
namespace {

/// MPI counts in an int.
constexpr int64_t kMostAtOnce = int64_t{1} << 28;

int first_usable_cpu() {
  cpu_set_t mask{};
  sched_getaffinity(0, sizeof(mask), &mask);
  int cpu = 0;
  while (cpu < CPU_SETSIZE && CPU_ISSET(cpu, &mask) == 0) ++cpu;
  return cpu;
}

/// A launcher that is told to abort drops what it has not yet read of this process's last words.
void wait_until_errors_are_read() {
  constexpr int kMostMilliseconds = 2000;
  int unread = 0;
  for (int waited = 0; waited < kMostMilliseconds && ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 0;
       ++waited)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

class Mpi : public Transport {
 public:
  Mpi() {
    int started = 0;
    MPI_Initialized(&started);
    owned_ = started == 0;
    if (owned_) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &started);
    MPI_Comm_rank(MPI_COMM_WORLD, &place_.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &place_.count);
    MPI_Comm machine{};
    MPI_Comm cpus{};
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_split(machine, first_usable_cpu(), 0, &cpus);
    MPI_Comm_rank(machine, &place_.local_rank);
    MPI_Comm_size(cpus, &place_.sharing_cpus);
    MPI_Comm_free(&cpus);
    MPI_Comm_free(&machine);
  }
  Mpi(const Mpi&) = delete;
  Mpi& operator=(const Mpi&) = delete;
  ~Mpi() override {
    if (owned_) MPI_Finalize();
  }

  Place place() const override { return place_; }

  void broadcast(void* bytes, int64_t count, int from_rank) override {
    for (int64_t done = 0; done < count; done += kMostAtOnce) {
      MPI_Bcast(static_cast<char*>(bytes) + done, static_cast<int>(std::min(kMostAtOnce, count - done)), MPI_BYTE,
                from_rank, MPI_COMM_WORLD);
    }
  }

  void start(std::span<float> values) override {
    for (int64_t done = 0; done < std::ssize(values); done += kMostAtOnce) {
      MPI_Iallreduce(MPI_IN_PLACE, &values[done], static_cast<int>(std::min(kMostAtOnce, std::ssize(values) - done)),
                     MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &pending_.emplace_back());
    }
    int all_done = 0;  // MPI moves its transfers on only while it is being called.
    MPI_Testall(static_cast<int>(pending_.size()), pending_.data(), &all_done, MPI_STATUSES_IGNORE);
  }

  void finish() override {
    MPI_Waitall(static_cast<int>(pending_.size()), pending_.data(), MPI_STATUSES_IGNORE);
    pending_.clear();
  }

  void abort(int status) override {
    wait_until_errors_are_read();
    MPI_Abort(MPI_COMM_WORLD, status);
  }

 private:
  bool owned_ = false;
  Place place_;
  std::vector<MPI_Request> pending_;
};

}  // namespace
}  // namespace vit

vit::Transport* vit_open_mpi() { return new vit::Mpi(); }
