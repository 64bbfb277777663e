#pragma once

#include <string>

#include "base/parallel.h"
#include "train/transport.h"

namespace vit {

/// The processes that train one run together. With a single process, all of this does nothing. Otherwise every process
/// must make the calls that exchange anything, in the same order: so must its callers, if a function takes a Ranks.
class Ranks {
 public:
  /// This process alone.
  Ranks() = default;

  /// With the others, if an MPI launcher started several processes.
  static Ranks join();
  /// As join() last left them; alone before that.
  static Ranks joined();

  Transport::Place place() const { return transport_ != nullptr ? transport_->place() : Transport::Place(); }
  int count() const { return place().count; }
  bool is_first() const { return place().rank == 0; }

  /// This process's part of `total` items.
  Range share_of(int64_t total) const { return part_of(total, count(), place().rank); }

  void broadcast(void* bytes, int64_t size) const;

  /// The first process's value. Whatever depends on a clock, or on a processor's rounding, goes through here before it
  /// steers a run.
  template <class Value>
    requires std::is_trivially_copyable_v<Value>
  Value broadcast(Value value) const {
    broadcast(&value, sizeof(value));
    return value;
  }
  std::string broadcast(std::string text) const;

  void wait_for_the_first() const { broadcast(true); }

  /// Gives every process the rows that the others have filled in: each its share_of(total), as far as `kept` reaches.
  void gather(void* rows, int64_t row_bytes, int64_t total, int64_t kept) const;

  void sum(std::span<float> values) const;
  bool on_any(bool condition) const;

  /// For gradients: on the CPU with a `gpu` of -1. Null for a single process.
  Sums* sums_on(int gpu) const;

  /// Makes this process end the others when it exits, instead of waiting for them.
  void mark_failed() const;

  /// Ends the others too, which would otherwise wait for this one for ever. Returns only for a single process.
  void abort(int status) const;

 private:
  explicit Ranks(Transport* transport) : transport_(transport) {}

  Transport* transport_ = nullptr;
};

}  // namespace vit
