#pragma once

#include <string>

#include "base/parallel.h"
#include "base/transport.h"

// The processes that train one run together. With a single process, all of this does nothing. Otherwise every process
// must make the calls that exchange anything, in the same order.

namespace vit::ranks {

/// Joins the others, if an MPI launcher started several processes.
void join();

Transport::Place place();
inline int count() { return place().count; }
inline bool is_first() { return place().rank == 0; }

/// This process's part of `total` items.
inline Range share_of(int64_t total) { return part_of(total, count(), place().rank); }

void broadcast(void* bytes, int64_t size);

/// The first process's value. Whatever depends on a clock, or on a processor's rounding, goes through here before it
/// steers a run.
template <class Value>
  requires std::is_trivially_copyable_v<Value>
Value agreed(Value value) {
  broadcast(&value, sizeof(value));
  return value;
}
std::string agreed(std::string text);

inline void wait_for_the_first() { agreed(true); }

/// Gives every process the rows that the others have filled in: each its share_of(total), as far as `kept` reaches.
void gather(void* rows, int64_t row_bytes, int64_t total, int64_t kept);

void sum(std::span<float> values);

bool on_any(bool condition);

/// For gradients: on the CPU with a `gpu` of -1. Null for a single process.
Sums* sums_on(int gpu);

/// Makes this process end the others when it exits, instead of waiting for them.
void mark_failed();

/// Ends the others too, which would otherwise wait for this one for ever. Returns only for a single process.
void abort(int status);

}  // namespace vit::ranks
