#pragma once

#include <array>

#include "base/files.h"
#include "vit/options.h"

namespace vit {

/// A model folder's weights, in order of preference.
constexpr std::array kWeightFiles{"model.safetensors", "pytorch_model.bin"};

/// `owner/name`, or `owner/name@revision`.
bool is_hub_name(const std::string& name);

/// A folder with the model's config and weights, in huggingface_hub's cache. Uses the network only if they are not
/// there yet.
fs::path fetch_from_hub(const std::string& name, const ProgressCallback& on_progress);

}  // namespace vit
