#pragma once

#include <nlohmann/json.hpp>

#include "checkpoint/export.h"
#include "config/fields.h"

// A model as timm or transformers describes it: the reverse of foreign_config.h.

namespace vit {

/// In an exported config.json: the settings that the library has no words for, so that vit reads back what it wrote.
constexpr auto kOwnSection = "vit";

/// In the order of Resize.
constexpr std::array kTimmCropModes{"squash", "center", "border"};

struct ForeignModel {
  Json config;
  Json preprocessor;  ///< For transformers only.
  StateDict weights;
};

/// The setting that the library cannot express, as `key: value`; empty if there is none.
std::string timm_obstacle(const Deployable& deployable);
std::string transformers_obstacle(const Deployable& deployable);

ForeignModel as_timm(const Deployable& deployable, StateDict weights);
ForeignModel as_transformers(const Deployable& deployable, StateDict weights);

}  // namespace vit
