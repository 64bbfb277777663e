#pragma once

#include "model/vit.h"

namespace vit {

enum class Naming : uint8_t { timm, transformers, torchvision, tutorial };

struct RenamedWeights {
  Naming naming = Naming::timm;
  StateDict weights;
};

/// Gives another library's tensors timm's names, joins separate queries, keys and values, and leaves out those that no
/// classifier uses. What it does not know keeps its name, for strict loading to report.
RenamedWeights to_timm_names(StateDict weights);

/// The reverse, for the family of that `model_type`.
StateDict to_transformers_names(const StateDict& weights, const std::string& family);

}  // namespace vit
