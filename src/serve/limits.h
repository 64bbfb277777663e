#pragma once

#include <chrono>
#include <cstddef>

// docs/serving.md states these.

namespace vit::serve {

constexpr size_t kMostBodyBytes = size_t{128} << 20;
constexpr size_t kMostBytesHeld = size_t{1} << 30;  ///< Of all bodies together.
constexpr size_t kMostPicturesInRequest = 1024;
constexpr size_t kMostProbabilities = size_t{1} << 20;  ///< In one reply.
constexpr size_t kMostPicturesWaiting = 4096;
constexpr int kMostConnections = 512;

/// A client may keep the server waiting this long in a request, and a second more for each kSlowestRate bytes.
constexpr std::chrono::seconds kPatience{10};
constexpr size_t kSlowestRate = 10'000;
/// Longer than load balancers keep theirs, so that they are the ones to close.
constexpr std::chrono::seconds kMostIdle{75};

}  // namespace vit::serve
