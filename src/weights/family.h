#pragma once

#include <nlohmann/json.hpp>

#include "config/config.h"
#include "weights/array.h"

namespace vit {

/// Substrings of tensors' names and what replaces them, in order. `^` marks the start of a name.
using Renames = std::vector<std::pair<std::string_view, std::string_view>>;

/// Settings by their keys.
using Assumptions = std::vector<std::pair<std::string, Json>>;

/// Another library's way of saving a ViT. Each has a file of its own.
struct Family {
  std::string_view marker;  ///< The end of a tensor's name that only this family has.
  Renames to_timm;
  /// What a bare weights file cannot say, as the library usually has it, given what the tensors show.
  Assumptions (*usual_settings)(const ModelSettings&);
  /// What the user must give, because the library has no usual value, with what to add for it.
  std::vector<std::pair<std::string, std::string>> unknowable;
  /// What renaming alone cannot do; may be null.
  void (*convert)(Arrays&) = nullptr;
};

Family timm_family();
Family transformers_family();
Family siglip_family();
Family torchvision_family();
Family tutorial_family();

struct RenamedWeights {
  Family family;
  Arrays weights;
};

/// Gives another library's tensors timm's names, joins separate queries, keys and values, and leaves out those that no
/// classifier uses. What it does not know keeps its name, for strict loading to report.
RenamedWeights to_timm_names(const Arrays& weights);

/// The reverse, for transformers' models of that `model_type`.
Arrays to_transformers_names(const Arrays& weights, const std::string& model_type);

/// Those of blocks, under timm's names.
void join_qkv(Arrays& weights);

std::string renamed(const std::string& name, const Renames& renames);

/// The mean and the deviation of ImageNet, or 0.5 for both.
Assumptions normalization(bool imagenet);

/// As timm and torchvision evaluate: the shorter side is resized, and the centre cut out.
Assumptions centre_crop(double fraction, const char* interpolation);

inline Assumptions operator+(Assumptions one, const Assumptions& other) {
  one.insert(one.end(), other.begin(), other.end());
  return one;
}

}  // namespace vit
