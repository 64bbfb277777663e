#pragma once

#include <utility>

#include "model/layers.h"

// What backends work out from parameters alone. `Weights` gives a tensor for a ParameterId, and has concatenate() and
// pad() for such tensors: LibTorch's while training, and plain arrays otherwise.

namespace vit {

/// [1, tokens, width]: the leading tokens, and then what is added to each patch.
template <class Weights>
auto token_table(const Weights& weights, const PatchEmbedding& embedding) {
  auto positions = weights[embedding.positions];
  std::vector<decltype(positions)> rows;
  for (const ParameterId token : embedding.leading_tokens) rows.push_back(weights[token]);
  if (rows.empty()) return positions;
  if (embedding.leading_have_positions)
    return positions + Weights::pad(Weights::concatenate(rows, 1), 1, 0, embedding.layout.patches);
  rows.push_back(positions);
  return Weights::concatenate(rows, 1);
}

/// The weight [outputs, features] and the bias of the one linear map that does what `head` does.
template <class Weights>
auto head_as_one(const Weights& weights, const Head& head) {
  const auto part = [&](size_t i) {
    return std::pair{weights[head.parts.at(i).weight], weights[head.parts.at(i).bias.value()]};  // NOLINT(*-optional-*)
  };
  if (head.parts.size() == 1) return part(0);
  return std::pair{Weights::concatenate({part(0).first, part(1).first}, 1) / 2, (part(0).second + part(1).second) / 2};
}

}  // namespace vit
