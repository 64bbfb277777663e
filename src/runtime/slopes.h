#pragma once

#include "runtime/network.h"

namespace vit {

/// One image's tokens as they enter a block, and how a number depends on them. Both are [tokens, width].
struct TokenSlopes {
  kernels::Buffer tokens;
  kernels::Buffer slopes;
};

/// For each of the last kExplainedBlocks blocks. `differentiate` gets the model's outputs for `input`, and returns the
/// number's slope along each of them.
std::vector<TokenSlopes> token_slopes(const Network& network, const Image& input,
                                      const std::function<std::vector<float>(std::span<const float>)>& differentiate);

}  // namespace vit
