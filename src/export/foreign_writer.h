#pragma once

#include <nlohmann/json.hpp>

#include "config/fields.h"
#include "export/export.h"

// A model as timm or transformers describes it: the reverse of weights/folder_config.h.

namespace vit {

struct ForeignModel {
  Json config;
  Json preprocessor;  ///< For transformers only.
  Arrays weights;
};

/// The setting that the library cannot express, as `key: value`; empty if there is none.
std::string timm_obstacle(const Deployable& deployable);
std::string transformers_obstacle(const Deployable& deployable);

ForeignModel as_timm(const Deployable& deployable, Arrays weights);
ForeignModel as_transformers(const Deployable& deployable, Arrays weights);

}  // namespace vit
